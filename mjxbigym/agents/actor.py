"""From an agent's plans to one action a step: the frame stack, the temporal ensemble and exploration."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.agents.agent import Agent, AgentConfig, OnlineAgentConfig
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.types import Observation, Params, Scaling, select

_BASE_SLOTS = 3  # forward, leftward and height; as upstream, the yaw rate gets no extra noise


class Ensemble(struct.PyTreeNode):
    """Running weighted means of all the plans that cover each of the next T steps (Zhao et al., 2023).

    The i-th oldest plan weighs exp(-gain * i), so older plans count for more.
    """

    total: jax.Array  # [N, T, A]
    weight: jax.Array  # [N, T, 1]
    plans: jax.Array  # [N, T, 1], how many have been added

    @classmethod
    def empty(cls, size: int, length: int, action_size: int) -> Self:
        return cls(*(jnp.zeros((size, length, width)) for width in (action_size, 1, 1)))

    def add(self, plan: jax.Array, gain: float | None) -> "Ensemble":
        """Take in `plan` [N, T, A]. With no `gain`, it replaces the others."""
        if gain is None:
            return Ensemble(plan, jnp.ones_like(self.weight), jnp.ones_like(self.plans))
        weight = jnp.exp(-gain * self.plans)
        return Ensemble(self.total + weight * plan, self.weight + weight, self.plans + 1)

    def pop(self) -> tuple["Ensemble", jax.Array]:
        """The ensemble one step on, and the action for now."""
        later = jax.tree.map(lambda field: jnp.pad(field[:, 1:], ((0, 0), (0, 1), (0, 0))), self)
        return later, self.total[:, 0] / self.weight[:, 0]


class ActorCarry(struct.PyTreeNode):
    stack: Observation  # the latest F frames, standardised
    ensemble: Ensemble
    seed: jax.Array  # uint32 [N]
    steps: jax.Array  # int32 [N], taken in this episode


@dataclass(frozen=True)
class Actor:
    """How a learner acts, in training and in scoring alike."""

    agent: Agent
    config: AgentConfig
    scaling: Scaling

    def init(self, seeds: jax.Array) -> ActorCarry:
        """Randomness comes from each episode's seed (uint32 [N]), so it does not depend on the slot or the batch."""
        size, frames = len(seeds), self.config.frame_stack
        stack = Observation(
            rgb=jnp.zeros((size, len(CAMERAS), IMAGE_SIZE, IMAGE_SIZE, 3 * frames), jnp.uint8),
            state=jnp.zeros((size, frames * len(self.scaling.state_mean))),
        )
        ensemble = Ensemble.empty(size, self.config.horizon.planned, len(self.scaling.action_low))
        return ActorCarry(stack, ensemble, seeds, jnp.zeros(size, jnp.int32))

    def act(self, params: Params, carry: ActorCarry, observation: Observation) -> tuple[ActorCarry, jax.Array]:
        newest = self.scaling.standardise(observation)
        repeated = jax.tree.map(lambda frame: jnp.tile(frame, self.config.frame_stack), newest)
        pushed = jax.tree.map(
            lambda old, new: jnp.concatenate([old[..., new.shape[-1] :], new], -1), carry.stack, newest
        )
        stack = select(carry.steps == 0, repeated, pushed)
        horizon = self.config.horizon
        due = carry.steps % horizon.executed == 0

        def with_new_plans() -> Ensemble:
            keys = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(carry.seed), carry.steps)
            plan = self.agent.plan(params, stack, keys)
            return select(due, carry.ensemble.add(plan, horizon.ensemble_gain), carry.ensemble)

        if horizon.executed == 1:  # always due; a branch would make the host wait for the GPU
            ensemble, action = with_new_plans().pop()
        else:
            ensemble, action = jax.lax.cond(due.any(), with_new_plans, lambda: carry.ensemble).pop()
        return ActorCarry(stack, ensemble, carry.seed, carry.steps + 1), action


def explore(action: jax.Array, config: OnlineAgentConfig, key: jax.Array) -> jax.Array:
    """The noise of online training, added after the ensemble."""
    everywhere, on_base = jax.random.normal(key, (2, *action.shape))
    is_base = jnp.arange(action.shape[1]) < _BASE_SLOTS
    return jnp.clip(action + config.exploration_noise * everywhere + config.base_noise * is_base * on_base, -1, 1)
