"""What the online and the offline loop have in common: the update, and what they report to the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.agents.actor import Actor
from mjxbigym.agents.augmentation import mask_joints, random_shifts
from mjxbigym.agents.products import precision
from mjxbigym.devices import Devices
from mjxbigym.episode import Episode
from mjxbigym.replay import Replay, ReplayState
from mjxbigym.training.memory import WithinMemory
from mjxbigym.types import Metrics


class Tally(struct.PyTreeNode):
    """What one chunk did."""

    interactions: jax.Array
    updates: jax.Array
    metrics: Metrics  # summed over the updates

    @classmethod
    def empty(cls, metrics: Metrics) -> Self:
        return cls(jnp.int32(0), jnp.int32(0), jax.tree.map(jnp.zeros_like, metrics))

    def with_update(self, metrics: Metrics) -> Self:
        return self.replace(updates=self.updates + 1, metrics=jax.tree.map(jnp.add, self.metrics, metrics))


class Loop(Protocol):
    replay: Replay

    @property
    def agent_state(self) -> Any: ...

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        """Spend up to `granted` of the budget in one chunk. Returns also the episodes that ended."""

    def unfinished(self) -> list[Episode]:
        """The episodes in progress, as far as they have got."""

    def snapshot(self) -> tuple[Any, ReplayState]:
        """All that has changed since the start: a pytree, and the replay."""

    def restore(self, progress: Any, stored: ReplayState) -> None:
        """Take up a `snapshot`."""


@dataclass(eq=False)
class Learner:
    """An agent, and where its batches come from."""

    actor: Actor
    replay: Replay
    devices: Devices

    def __post_init__(self) -> None:
        # Under `jit` it is traced only once, although the loops first ask for the names of its metrics.
        self.update = jax.jit(self._update)

    def init(self, key: jax.Array) -> Any:
        example = self.actor.init(jnp.zeros(1, jnp.uint32)).stack
        return self.devices.replicate(jax.jit(self.actor.agent.init)(example, key))

    def jit_within_memory(self, function: Callable[..., Any]) -> WithinMemory:
        return WithinMemory(function, sum(self.actor.config.batch_sizes))

    def no_updates(self, agent_state: Any, stored: ReplayState) -> Tally:
        return Tally.empty(self.update.eval_shape(agent_state, stored, jax.random.key(0))[1])

    def _update(self, agent_state: Any, stored: ReplayState, key: jax.Array) -> tuple[Any, Metrics]:
        """Sample, augment, and take a gradient step. Each device works on its share of the batch."""
        config, (draw_key, augment_key, update_key) = self.actor.config, jax.random.split(key, 3)
        augment_keys = jax.random.split(augment_key, 3)
        drawn = self.devices.by_row(self.replay.draw(stored, draw_key, *config.batch_sizes, config.horizon.backup))
        shifts = random_shifts(augment_keys[1:], sum(config.batch_sizes), config.shift_pad)
        batch = self.replay.gather(stored, *drawn, config.frame_stack, config.horizon, shifts)
        batch = mask_joints(self.devices.by_row(batch), config.frame_stack, config.state_mask_chance, augment_keys[0])
        with precision(config.precision):
            return self.devices.replicate(self.actor.agent.update(agent_state, batch, update_key))
