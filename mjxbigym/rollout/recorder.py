"""Assembling episodes on the host from the steps that the collector reports."""

from typing import Self

import jax
import numpy as np
from flax import struct

from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.starts import Slots
from mjxbigym.types import take


class Moment(struct.PyTreeNode):
    """What an `Episode` needs to know of N slots at one time."""

    seed: jax.Array
    steps: jax.Array
    qpos: jax.Array
    qvel: jax.Array
    lit: jax.Array
    mocap_pos: jax.Array
    reward: jax.Array
    outcome: jax.Array
    overflows: jax.Array

    @classmethod
    def of(cls, slots: Slots) -> Self:
        env = slots.env
        world = env.qpos, env.physics.qvel, env.lit, env.physics.mocap_pos
        return cls(slots.seed, env.steps, *world, env.reward, env.outcome, env.overflows)


class Step(struct.PyTreeNode):
    """One control step of N slots, before any of them restarts."""

    before: Moment
    action: jax.Array
    after: Moment
    terms: jax.Array | None  # bool [N, terms], of the goal, after it

    @property
    def played(self) -> jax.Array:
        return self.after.steps > self.before.steps


class Recording(struct.PyTreeNode):
    """The episodes in progress. Every field is [N, rows, ...], and row k holds state k and the action taken from it."""

    qpos: np.ndarray
    qvel: np.ndarray
    lit: np.ndarray
    action: np.ndarray
    terms: np.ndarray | None  # which the action left met

    @classmethod
    def empty(cls, env: Env, slots: int, most_steps: int | None = None, with_terms: bool = True) -> Self:
        """Its pages take memory only once they are written."""
        rows = slots, (most_steps or env.task.time_limit) + 1
        qpos, qvel, action = (np.zeros((*rows, n), np.float32) for n in (env.model.nq, env.model.nv, env.action_size))
        terms = np.zeros((*rows, len(env.task.goal.terms)), bool) if with_terms else None
        return cls(qpos, qvel, np.zeros((*rows, len(env.task.lamps)), bool), action, terms)

    def add(self, step: Step, slots: np.ndarray | None = None) -> dict[int, Episode]:
        """Write a step that is on the host, and return the episodes that it ended, by slot.

        `slots` says which slot each row of `step` belongs to, if the batch has been rearranged.
        An action that is not finite gives its episode up. That one stops before the step, with the outcome `RUNNING`.
        """
        rows = np.flatnonzero(step.played)
        slots = rows if slots is None else slots[rows]
        step = take(step, rows)
        self.action[slots, step.before.steps] = step.action
        if self.terms is not None:
            self.terms[slots, step.before.steps] = step.terms
        is_first = step.before.steps == 0
        for written, moment in ((slots[is_first], take(step.before, is_first)), (slots, step.after)):
            self.qpos[written, moment.steps] = moment.qpos
            self.qvel[written, moment.steps] = moment.qvel
            self.lit[written, moment.steps] = moment.lit
        ended = {}
        for row in np.flatnonzero(step.after.outcome != Outcome.RUNNING):
            last = step.after if np.isfinite(step.action[row]).all() else step.before
            ended[int(slots[row])] = self.episode(slots[row], take(last, row))
        return ended

    def episode(self, slot: int, last: Moment) -> Episode:
        """Return the episode that has led this slot to `last`, which is one row on the host."""
        rows = jax.tree.map(lambda field: field[slot, : last.steps + 1].copy(), self)
        ending = int(last.seed), Outcome(int(last.outcome)), float(last.reward), int(last.overflows)
        return Episode(
            *ending,
            rows.qpos,
            rows.qvel,
            rows.lit,
            np.array(last.mocap_pos),
            *take((rows.action, rows.terms), slice(-1)),
        )
