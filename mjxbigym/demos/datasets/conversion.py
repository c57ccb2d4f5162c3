"""From a recorded episode to one of ours, and how well the data agrees with our scene."""

from dataclasses import dataclass

import jax
import numpy as np

from mjxbigym.demos.datasets.reading import STATE, Recorded
from mjxbigym.env import Env, actions
from mjxbigym.env.episode import Episode, with_contacts
from mjxbigym.errors import UserError
from mjxbigym.protocol import HOLD_STEPS, Outcome
from mjxbigym.types import padded_blocks, take

_STATE_TOLERANCE = 1e-4
_BLOCK = 50  # rows


@dataclass(frozen=True)
class Agreement:
    rows: np.ndarray  # bool: the recorded state vector is the one that we compute
    final_rows: np.ndarray  # bool, of a successful episode's last second: our goal is met


class Converter:
    def __init__(self, env: Env, action_ranges: np.ndarray):
        self._env = env
        self._ranges = action_ranges
        rules = [rule.bind(env.model) for rule in (env.task.goal, *(lamp.goal for lamp in env.task.lamps))]
        self._rules = jax.jit(jax.vmap(lambda physics: jax.numpy.stack([rule(physics) for rule in rules])))
        self._proprioception = jax.jit(env.sensors.proprioception)

    def convert(self, recorded: Recorded) -> tuple[Episode, Agreement]:
        self._check(recorded)
        env = self._env
        state = recorded.states[STATE]
        qpos = recorded.states["full_qpos"]
        if (qvel := recorded.states.get("full_qvel")) is None:  # the policy sees only those that the state has
            qvel = np.zeros((len(qpos), env.model.nv))
            qvel[:, env.sensors.joints] = state[:, len(env.sensors.joints) : 2 * len(env.sensors.joints)]
        seed = recorded.seed or 0
        mocap_pos = env.lay_out(seed)[1]  # static props are in no column
        reward = float(recorded.steps.get("reward", np.ones((1, 1))).sum())
        ended = recorded.steps.get("discount", np.zeros((1, 1)))[-1, 0] == 0
        outcome = Outcome.SUCCESS if reward > 0 else Outcome.TERMINATED if ended else Outcome.TIMEOUT
        met = self._judge(qpos if env.task.lamps else qpos[-HOLD_STEPS:], mocap_pos)
        episode = Episode(
            seed,
            Outcome(int(recorded.start.get("outcome", np.array(outcome)).item())),  # which our own exports record
            min(reward, 1.0),
            overflows=0,
            qpos=qpos.astype(np.float32),
            qvel=qvel.astype(np.float32),
            lit=_lit(met[:, 1:]) if env.task.lamps else np.zeros((len(qpos), 0), bool),
            mocap_pos=mocap_pos.astype(np.float32),
            action=self._actions(recorded),
        )
        blocks = padded_blocks(len(qpos), _BLOCK)
        ours = np.concatenate([self._proprioception(qpos[rows], qvel[rows]) for rows in blocks])
        same_state = abs(ours[: len(qpos)] - state).max(1) <= _STATE_TOLERANCE
        return episode, Agreement(same_state, met[-HOLD_STEPS:, 0] if reward > 0 else np.zeros(0, bool))

    def _check(self, recorded: Recorded) -> None:
        env = self._env
        columns = recorded.states | recorded.steps
        widths = {
            STATE: env.sensors.proprioception_size,
            "action": env.action_size,
            "full_qpos": env.model.nq,
            "full_qvel": env.model.nv,
        }
        for name in (STATE, "action", "full_qpos"):
            if name not in columns:
                raise UserError(f"{recorded.name} has no {name}, which is needed. Use data that was recorded with it.")
        for name, column in columns.items():
            if column.shape[1] != widths.get(name, 1):
                raise UserError(
                    f"{recorded.name} has {column.shape[1]} values of {name}, but {env.task.name} has "
                    f"{widths.get(name, 1)}. Use the data of this task, recorded with the G1 and its controller."
                )
            rows = len(columns["full_qpos"]) - (name in recorded.steps)
            if not len(column) == rows > 0 or column.dtype.kind not in "biuf" or not np.isfinite(column).all():
                raise UserError(f"{recorded.name} has gaps in {name}, or too few rows. Fetch or copy the data again.")
        if recorded.seed is None and env.model.nmocap:
            raise UserError(
                f"{recorded.name} has no seed, which says where the props stood. Copy the data again, whole."
            )

    def _actions(self, recorded: Recorded) -> np.ndarray:
        """Convert its actions to our ranges."""
        action = recorded.steps["action"].astype(np.float32)
        ours = np.array([self._env.action_low, self._env.action_high])
        if self._ranges.shape != ours.shape:
            raise UserError(
                f"{recorded.name}: action_stats must have {ours.shape[1]} values. Use the data of this task."
            )
        action = actions.rescale(action, self._ranges, ours)
        if (excess := abs(action).max(0)).max() > 1.01:
            slot = int(excess.argmax())
            raise UserError(
                f"{recorded.name}: action slot {slot} leaves the benchmark's range, {ours[0, slot]:g} to "
                f"{ours[1, slot]:g}. Check action_stats in its metadata.json."
            )
        return np.clip(action, -1, 1)

    def _judge(self, qpos: np.ndarray, mocap_pos: np.ndarray) -> np.ndarray:
        """Whether the goal, and each lamp's, is met in each row."""
        physics = with_contacts(self._env.model, qpos, mocap_pos)
        met = [self._rules(take(physics, block)) for block in padded_blocks(len(qpos), _BLOCK)]
        return np.concatenate(met)[: len(qpos)]


def _lit(met: np.ndarray) -> np.ndarray:
    """As in the environment, a lamp changes only on steps where all before it are lit."""
    lit = np.zeros_like(met)
    changeable = np.ones(len(met), bool)
    for lamp in range(met.shape[1]):
        latest = np.maximum.accumulate(np.where(changeable, np.arange(len(met)), -1))
        lit[:, lamp] = met[latest, lamp] & (latest >= 0)
        changeable &= lit[:, lamp]
    return lit
