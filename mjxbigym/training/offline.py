"""Offline learning: updates on a replay that never changes."""

from typing import Any

import jax

from mjxbigym.episode import Episode
from mjxbigym.replay import ReplayState
from mjxbigym.training.learning import Learner, Tally

Carry = tuple[Any, jax.Array]  # the agent's state, and a key


class OfflineLoop:
    _carry: Carry
    _stored: ReplayState

    def __init__(self, learner: Learner, stored: ReplayState, seed: int):
        self._learner, self.replay = learner, learner.replay
        self._compiled_chunk = learner.jit_within_memory(self._chunk)
        agent_key, key = jax.random.split(jax.random.key(seed))
        self.restore((learner.init(agent_key), key), stored)

    @property
    def agent_state(self) -> Any:
        return self._carry[0]

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        self._carry, tally = self._compiled_chunk(self._carry, self._stored, granted)
        return jax.device_get(tally), []

    def unfinished(self) -> list[Episode]:
        return []

    def snapshot(self) -> tuple[Carry, ReplayState]:
        return self._carry, self._stored

    def restore(self, progress: Carry, stored: ReplayState) -> None:
        self._carry, self._stored = self._learner.devices.replicate((progress, stored))

    def _chunk(self, carry: Carry, stored: ReplayState, granted: jax.Array) -> tuple[Carry, Tally]:
        def update(_: jax.Array, so_far: tuple[Carry, Tally]) -> tuple[Carry, Tally]:
            (agent, key), tally = so_far
            key, learning_key = jax.random.split(key)
            agent, metrics = self._learner.update(agent, stored, learning_key)
            return (agent, key), tally.with_update(metrics)

        return jax.lax.fori_loop(0, granted, update, (carry, self._learner.no_updates(carry[0], stored)))
