"""From an agent's plans to one action a step: the frame stack, the temporal ensemble and exploration."""

from typing import Self

import chex
import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.agents.agent import AgentConfig, OnlineAgentConfig
from mjxbigym.env.frame_stack import push_frame
from mjxbigym.types import Observation, ObservationSpec, Weights, select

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
        """Return the ensemble one step on, and the action for now."""
        later = jax.tree.map(lambda field: jnp.pad(field[:, 1:], ((0, 0), (0, 1), (0, 0))), self)
        return later, self.total[:, 0] / self.weight[:, 0]


class ActorCarry(struct.PyTreeNode):
    stack: Observation  # the latest F frames, standardised
    ensemble: Ensemble


class Actor:
    """Batched inference, with a frame stack and an ensemble for each slot. Training and scoring share it."""

    def __init__(self, config: AgentConfig, spec: ObservationSpec, action_size: int):
        self.config = config
        self.spec = spec
        self.action_size = action_size
        self.agent = config.build(action_size)

    def init(self, size: int) -> ActorCarry:
        ensemble = Ensemble.empty(size, self.config.horizon.planned, self.action_size)
        return ActorCarry(self.spec.zeros(size, self.config.frame_stack), ensemble)

    def act(
        self,
        weights: Weights,
        carry: ActorCarry,
        obs: Observation,
        seeds: jax.Array,
        steps: jax.Array,
        replan: bool | None = None,
    ) -> tuple[ActorCarry, jax.Array]:
        """Act in episodes that have taken these `steps` [N]. One that has taken none starts with an empty carry.

        Randomness comes from each episode's seed (uint32 [N]), so it does not depend on the slot or the batch.
        `replan` says whether any slot is due for a plan, if the caller knows. Finding out would stall a GPU.
        """
        chex.assert_equal_shape_prefix([obs.state, carry.stack.state, seeds, steps], 1)
        horizon = self.config.horizon
        stack = push_frame(carry.stack, weights.normalizer.standardise(obs), fresh=steps == 0)
        due = steps % horizon.executed == 0

        def with_new_plans() -> Ensemble:
            keys = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(seeds), steps)
            plan = self.agent.plan(weights.params, stack, keys)
            chex.assert_shape(plan, (len(steps), horizon.planned, self.action_size))
            earlier = select(steps == 0, jax.tree.map(jnp.zeros_like, carry.ensemble), carry.ensemble)
            return select(due, earlier.add(plan, horizon.ensemble_gain), earlier)

        if replan is None and horizon.executed > 1:
            ensemble = jax.lax.cond(due.any(), with_new_plans, lambda: carry.ensemble)
        else:
            ensemble = carry.ensemble if replan is False else with_new_plans()
        ensemble, action = ensemble.pop()
        return ActorCarry(stack, ensemble), action


def explore(action: jax.Array, config: OnlineAgentConfig, key: jax.Array) -> jax.Array:
    """Add the noise of online training. It comes after the ensemble."""
    everywhere, on_base = jax.random.normal(key, (2, *action.shape))
    is_base = jnp.arange(action.shape[1]) < _BASE_SLOTS
    return jnp.clip(action + config.exploration_noise * everywhere + config.base_noise * is_base * on_base, -1, 1)
