"""Offline learning: updates on a replay that never changes."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.agents.actor import Actor
from mjxbigym.episode import Episode
from mjxbigym.replay import Replay, ReplayState
from mjxbigym.training.learning import Tally, learn

Carry = tuple[Any, jax.Array]  # the agent's state, and a key


class OfflineLoop:
    def __init__(self, actor: Actor, replay: Replay, replay_state: ReplayState, seed: int):
        self._actor, self._replay, self._replay_state = actor, replay, replay_state
        self._compiled_chunk = jax.jit(self._chunk, donate_argnums=0)
        agent_key, self._key = jax.random.split(jax.random.key(seed))
        self.agent_state = jax.jit(actor.agent.init)(actor.init(jnp.zeros(1, jnp.uint32)).stack, agent_key)

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        carry = self.agent_state, self._key
        (self.agent_state, self._key), tally = self._compiled_chunk(carry, self._replay_state, granted)
        return jax.device_get(tally), []

    def unfinished(self) -> list[Episode]:
        return []

    def _chunk(self, carry: Carry, replay_state: ReplayState, granted: jax.Array) -> tuple[Carry, Tally]:
        def update(_: jax.Array, so_far: tuple[Carry, Tally]) -> tuple[Carry, Tally]:
            (agent, key), tally = so_far
            key, learning_key = jax.random.split(key)
            agent, metrics = learn(self._actor, self._replay, agent, replay_state, learning_key)
            return (agent, key), tally.with_update(metrics)

        return jax.lax.fori_loop(
            0, granted, update, (carry, Tally.empty(self._actor, self._replay, carry[0], replay_state))
        )
