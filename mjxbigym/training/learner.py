"""What the online and the offline loop have in common: the update, and what they report to the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from mjxbigym.agents.augmentation import mask_joints, random_shifts
from mjxbigym.agents.products import precision
from mjxbigym.env.episode import Episode
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.memory import WithinMemory
from mjxbigym.training.replay import Replay, ReplayState
from mjxbigym.types import Metrics, Normalizer, Weights


@dataclass(frozen=True)
class StepMetrics:
    """What one chunk of steps did."""

    budget: Budget  # after it
    losses: Metrics  # summed over its updates
    episodes: list[tuple[Budget, Episode]]  # those that ended, each with the budget spent by then


class Loop(Protocol):
    replay: Replay
    agent_state: Any

    def advance(self, budget: Budget, granted: int) -> StepMetrics:
        """Spend `granted` more of the budget."""

    def unfinished(self) -> list[Episode]:
        """Return the episodes in progress, as far as they have got."""

    def snapshot(self) -> tuple[Any, ReplayState]:
        """Return all that has changed since the start: a pytree, and the replay."""

    def restore(self, saved: Any, replay_state: ReplayState) -> None:
        """Take up a `snapshot`."""


@dataclass(eq=False)
class Learner:
    """An agent, and where its batches come from."""

    actor: Actor
    normalizer: Normalizer
    replay: Replay
    devices: Devices

    def __post_init__(self) -> None:
        # Under `jit` it is traced only once, although the loops first ask for the names of its losses.
        self.gradient_step = jax.jit(self._gradient_step)

    def init(self, key: jax.Array) -> Any:
        return self.devices.replicate(jax.jit(self.actor.agent.init)(self.actor.init(1).stack, key))

    def weights(self, agent_state: Any) -> Weights:
        return Weights(self.actor.agent.policy_params(agent_state), self.normalizer)

    def jit_within_memory(self, function: Callable[..., Any]) -> WithinMemory:
        return WithinMemory(function, sum(self.actor.config.batch_sizes))

    def no_losses(self, agent_state: Any, replay_state: ReplayState) -> Metrics:
        return jax.tree.map(
            jnp.zeros_like, self.gradient_step.eval_shape(agent_state, replay_state, jax.random.key(0))[1]
        )

    def update(self, learnt: tuple[Any, Metrics], replay_state: ReplayState, key: jax.Array) -> tuple[Any, Metrics]:
        """Take a gradient step. `learnt` is the agent's state, and the sums of its losses so far."""
        agent_state, sums = learnt
        agent_state, losses = self.gradient_step(agent_state, replay_state, key)
        return self.devices.replicate((agent_state, jax.tree.map(jnp.add, sums, losses)))

    def _gradient_step(self, agent_state: Any, replay_state: ReplayState, key: jax.Array) -> tuple[Any, Metrics]:
        """Sample, augment, and update. Each device works on its share of the batch."""
        config = self.actor.config
        sample_key, augment_key, update_key = jax.random.split(key, 3)
        augment_keys = jax.random.split(augment_key, 3)
        sampled = self.devices.by_row(self.replay.sample(replay_state, sample_key, *config.batch_sizes, config.horizon))
        shifts = random_shifts(augment_keys[1:], sum(config.batch_sizes), self.actor.spec.cameras, config.shift_pad)
        batch = self.replay.gather(replay_state, *sampled, config.frame_stack, config.horizon, shifts)
        batch = mask_joints(self.devices.by_row(batch), self.actor.spec, config.state_mask_chance, augment_keys[0])
        with precision(config.precision):
            return self.devices.replicate(self.actor.agent.update(agent_state, batch, update_key))
