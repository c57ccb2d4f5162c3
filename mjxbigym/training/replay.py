"""Replay on the device. Each frame is stored once; stacks and action sequences are index arithmetic.

Rows are laid out as the recorded episodes (demonstrations, and other runs' rollouts), then one ring (a lane) per
environment. An episode of T steps takes T + 1 rows: row 0 holds its first observation, and row i holds observation i
with the action and reward that led to it. An episode's length is stored at its first row, so it is evicted whole when
its lane overwrites that row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from mjxbigym.env.frame_stack import gather_frames
from mjxbigym.runtime.limits import bytes_of
from mjxbigym.types import Batch, Horizon, Observation, ObservationSpec, Transition


class ReplayState(struct.PyTreeNode):
    frames: Observation  # one for each row, standardised
    action: jax.Array  # float32 [rows, A]
    reward: jax.Array  # float32 [rows]
    terminated: jax.Array  # bool [rows]
    length: jax.Array  # int32 [rows], of the finished episode that starts here; otherwise 0
    successful: jax.Array  # bool [rows], whether that episode counts as a demonstration
    first_row: jax.Array  # int32 [lanes], of each episode in progress
    steps: jax.Array  # int32 [lanes], stored of it so far
    written: jax.Array  # int32 [lanes], rows ever written to each


@dataclass(frozen=True)
class Replay:
    spec: ObservationSpec
    action_size: int
    recorded_rows: int
    lanes: int = 0
    lane_rows: int = 1  # more than the longest episode has steps

    @property
    def rows(self) -> int:
        return self.recorded_rows + self.lanes * self.lane_rows

    @property
    def bytes(self) -> int:
        return bytes_of(jax.eval_shape(self.init))

    def init(self) -> ReplayState:
        return ReplayState(
            frames=self.spec.zeros(self.rows),
            action=jnp.zeros((self.rows, self.action_size)),
            reward=jnp.zeros(self.rows),
            terminated=jnp.zeros(self.rows, bool),
            length=jnp.zeros(self.rows, jnp.int32),
            successful=jnp.zeros(self.rows, bool),
            first_row=self.recorded_rows + self.lane_rows * jnp.arange(self.lanes),
            steps=jnp.full(self.lanes, -1, jnp.int32),
            written=jnp.zeros(self.lanes, jnp.int32),
        )

    def write_observations(self, state: ReplayState, rows: jax.Array, observation: Observation) -> ReplayState:
        """Rows past the end are dropped, which is how writes are masked."""
        frames = jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), state.frames, observation)
        return state.replace(frames=frames, length=state.length.at[rows].set(0, mode="drop"))

    def close_recorded(
        self, state: ReplayState, actions: Sequence[np.ndarray], reward: ArrayLike, terminated: ArrayLike
    ) -> ReplayState:
        """Make episodes of the observations written from row 0, given the actions [T, A] and the last step of each."""
        lengths = np.array([len(taken) for taken in actions])
        last_rows = np.cumsum(lengths + 1) - 1
        action = np.concatenate([np.pad(taken, ((1, 0), (0, 0))) for taken in actions])
        return state.replace(
            action=state.action.at[: self.recorded_rows].set(action),
            reward=state.reward.at[last_rows].set(reward),
            terminated=state.terminated.at[last_rows].set(terminated),
            length=state.length.at[last_rows - lengths].set(lengths),
            successful=state.successful.at[last_rows - lengths].set(np.asarray(reward) > 0),
        )

    def begin(self, state: ReplayState, observation: Observation, mask: jax.Array) -> ReplayState:
        """Start an episode in each lane of `mask`, with its first observation."""
        first_row = jnp.where(mask, self._row(state.first_row, state.steps + 1), state.first_row)
        state = state.replace(first_row=first_row, steps=jnp.where(mask, 0, state.steps), written=state.written + mask)
        return self.write_observations(state, jnp.where(mask, first_row, self.rows), observation)

    def add(self, state: ReplayState, transition: Transition, mask: jax.Array) -> ReplayState:
        """Store a step in each lane of `mask`. An episode that ends with the reward becomes a demonstration."""
        chex.assert_shape(transition.action, (self.lanes, self.action_size))
        steps = state.steps + mask
        rows = jnp.where(mask, self._row(state.first_row, steps), self.rows)
        ended = jnp.where(mask & (transition.terminated | transition.truncated), state.first_row, self.rows)
        state = self.write_observations(state, rows, transition.observation)
        return state.replace(
            action=state.action.at[rows].set(transition.action, mode="drop"),
            reward=state.reward.at[rows].set(transition.reward, mode="drop"),
            terminated=state.terminated.at[rows].set(transition.terminated, mode="drop"),
            length=state.length.at[ended].set(steps, mode="drop"),
            successful=state.successful.at[ended].set(transition.reward > 0, mode="drop"),
            steps=steps,
            written=state.written + mask,
        )

    def sample(
        self, state: ReplayState, key: jax.Array, size: int, demo_size: int, horizon: Horizon
    ) -> tuple[jax.Array, jax.Array]:
        """Choose `size` transitions of any episode, then `demo_size` of successes, as first rows and steps from 1.

        As upstream, an episode is chosen uniformly and then one of its steps, which favours short episodes' steps.
        A backup may run past a termination, after which nothing matters, but not past a time-out.
        With one lane, as upstream, only finished episodes count. With more, so do the steps of an episode in progress
        that are followed by a whole plan and a whole backup. Until there is a success, any episode stands in for one.
        """
        any_key, demo_key, step_key = jax.random.split(key, 3)
        lengths = self._lengths(state)
        finished = state.length > 0
        window = max(horizon.planned, horizon.backup)
        eligible = self.eligible(state, horizon)
        successes = finished & state.successful
        of_successes = _sample_among(jnp.where(successes.any(), successes, eligible), demo_key, demo_size)
        first_rows = jnp.concatenate([_sample_among(eligible, any_key, size), of_successes])
        length = lengths[first_rows]
        terminated = state.terminated[self._row(first_rows, length)]
        last = jnp.where(terminated, length, jnp.maximum(length - horizon.backup + 1, 1))
        last = jnp.where(finished[first_rows], last, length - window + 1)
        return first_rows, jax.random.randint(step_key, first_rows.shape, 1, last + 1)

    def eligible(self, state: ReplayState, horizon: Horizon) -> jax.Array:
        """Mark the first row of each episode that can be sampled."""
        return (state.length > 0) | (self._lengths(state) >= max(horizon.planned, horizon.backup))

    def gather(
        self,
        state: ReplayState,
        first_rows: jax.Array,
        steps: jax.Array,
        frames: int,
        horizon: Horizon,
        shifts: ArrayLike = 0,
    ) -> Batch:
        """Build the transitions that `sample` chose. Past an episode's edge, its first frame or last action repeats.

        `shifts` [2, B, camera, 2] moves the window over the images of each observation and of the next one.
        """
        shifts = jnp.broadcast_to(shifts, (2, len(steps), self.spec.cameras, 2))
        length = self._lengths(state)[first_rows, None]

        def rows(offsets: jax.Array) -> jax.Array:
            return self._row(first_rows[:, None], jnp.clip(steps[:, None] + offsets, 0, length))

        ahead = jnp.arange(horizon.backup)
        taken = steps[:, None] + ahead <= length
        behind = jnp.arange(-frames, 0)
        return Batch(
            observation=gather_frames(state.frames, rows(behind), shifts[0]),
            action=state.action[rows(jnp.arange(horizon.planned))],
            reward=(taken * horizon.reward_discount**ahead * state.reward[rows(ahead)]).sum(1),
            discount=jnp.where(state.terminated[rows(ahead)].any(1), 0.0, horizon.discount ** taken.sum(1)),
            next_observation=gather_frames(state.frames, rows(behind + taken.sum(1, keepdims=True)), shifts[1]),
            demo=state.successful[first_rows],
            valid=steps[:, None] + jnp.arange(horizon.planned) <= length,
        )

    def _lengths(self, state: ReplayState) -> jax.Array:
        """`state.length`, and with several lanes also the steps so far of each episode in progress."""
        return state.length.at[state.first_row].max(state.steps) if self.lanes > 1 else state.length

    def _row(self, first_row: jax.Array, step: jax.Array) -> jax.Array:
        """Return the row `step` steps into an episode, wrapping round its lane."""
        into_lane = (first_row - self.recorded_rows) % self.lane_rows
        wrapped = first_row - into_lane + (into_lane + step) % self.lane_rows
        return jnp.where(first_row < self.recorded_rows, first_row + step, wrapped)


def _sample_among(eligible: jax.Array, key: jax.Array, size: int) -> jax.Array:
    rank = jnp.cumsum(eligible)
    chosen = jax.random.randint(key, (size,), 0, rank[-1])
    return jnp.searchsorted(rank, chosen, side="right", method="scan_unrolled")
