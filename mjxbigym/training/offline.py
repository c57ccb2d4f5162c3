"""Offline learning: updates on a replay that never changes."""

from typing import Any

import jax

from mjxbigym.env.episode import Episode
from mjxbigym.runs.budget import Budget
from mjxbigym.training.learner import Learner, StepMetrics
from mjxbigym.training.replay import ReplayState


class OfflineLoop:
    agent_state: Any
    _key: jax.Array
    _replay_state: ReplayState

    def __init__(self, learner: Learner, replay_state: ReplayState, seed: int):
        self._learner = learner
        self.replay = learner.replay
        self._compiled_chunk = learner.jit_within_memory(self._chunk)
        agent_key, key = jax.random.split(jax.random.key(seed))
        self.restore((learner.init(agent_key), key), replay_state)

    def advance(self, budget: Budget, granted: int) -> StepMetrics:
        (self.agent_state, losses), self._key = self._compiled_chunk(
            self.agent_state, self._key, self._replay_state, granted
        )
        return StepMetrics(budget.charge(0, granted), jax.device_get(losses), [])

    def unfinished(self) -> list[Episode]:
        return []

    def snapshot(self) -> tuple[Any, ReplayState]:
        return (self.agent_state, self._key), self._replay_state

    def restore(self, saved: Any, replay_state: ReplayState) -> None:
        (self.agent_state, self._key), self._replay_state = self._learner.devices.replicate((saved, replay_state))

    def _chunk(self, agent_state: Any, key: jax.Array, replay_state: ReplayState, granted: jax.Array) -> Any:
        def update(_: jax.Array, carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            learnt, key = carry
            key, update_key = jax.random.split(key)
            return self._learner.update(learnt, replay_state, update_key), key

        learnt = agent_state, self._learner.no_losses(agent_state, replay_state)
        return jax.lax.fori_loop(0, granted, update, (learnt, key))
