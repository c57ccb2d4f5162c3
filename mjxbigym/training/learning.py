"""What the online and the offline loop have in common: the update, and what they report to the run."""

from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.agents.actor import Actor
from mjxbigym.agents.augmentation import augment
from mjxbigym.episode import Episode
from mjxbigym.replay import Replay, ReplayState
from mjxbigym.types import Metrics


class Tally(struct.PyTreeNode):
    """What one chunk did."""

    interactions: jax.Array
    updates: jax.Array
    metrics: Metrics  # summed over the updates

    @classmethod
    def empty(cls, actor: Actor, replay: Replay, agent_state: Any, replay_state: ReplayState) -> Self:
        _, metrics = jax.eval_shape(lambda: learn(actor, replay, agent_state, replay_state, jax.random.key(0)))
        return cls(jnp.int32(0), jnp.int32(0), jax.tree.map(jnp.zeros_like, metrics))

    def with_update(self, metrics: Metrics) -> Self:
        return self.replace(updates=self.updates + 1, metrics=jax.tree.map(jnp.add, self.metrics, metrics))


class Loop(Protocol):
    @property
    def agent_state(self) -> Any: ...

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        """Spend up to `granted` of the budget in one compiled chunk. Returns also the episodes that ended."""

    def unfinished(self) -> list[Episode]:
        """The episodes in progress, as far as they have got."""


def learn(
    actor: Actor, replay: Replay, agent_state: Any, replay_state: ReplayState, key: jax.Array
) -> tuple[Any, Metrics]:
    """One update: sample, augment, and take a gradient step."""
    config, (draw_key, augment_key, update_key) = actor.config, jax.random.split(key, 3)
    drawn = replay.draw(replay_state, draw_key, *config.batch_sizes, config.horizon.backup)
    batch = replay.gather(replay_state, *drawn, config.frame_stack, config.horizon)
    return actor.agent.update(agent_state, augment(batch, config, augment_key), update_key)
