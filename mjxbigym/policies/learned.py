"""An agent as a policy for the collector. It sees the observation, and nothing else of the state."""

from typing import Any, cast

import jax
import jax.numpy as jnp

from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.env import Env, actions
from mjxbigym.policies.actor import Actor, ActorCarry, explore
from mjxbigym.rollout.starts import Slots
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.runtime.tracing import map_in_groups, vmap_as_one_batch
from mjxbigym.types import Normalizer, Observation, Weights

_CPU_GROUP = 4  # slots that a CPU plans for in one call


class _ActorPolicy:
    def __init__(self, actor: Actor):
        self.actor = actor
        self.period = actor.config.horizon.executed
        self.frames = actor.config.frame_stack

    def init(self, size: int) -> ActorCarry:
        return self.actor.init(size)


class LearnedPolicy(_ActorPolicy):
    """Plays checkpoints. Their own ranges, and not the environment's, say what their actions mean."""

    def __init__(self, env: Env, actor: Actor):
        super().__init__(actor)
        self._ranges = env.action_low, env.action_high

    def act(self, weights: Weights, carry: ActorCarry, slots: Slots, replan: bool) -> tuple[ActorCarry, jax.Array]:
        inputs = carry, slots.obs, slots.seed, slots.env.steps
        carry, physical = physical_actions(self.actor, weights, inputs, ~slots.env.done, replan)
        return carry, vmap_as_one_batch(self._normalize)(physical)

    def _normalize(self, physical: jax.Array) -> jax.Array:
        """The barrier keeps XLA from rewriting the division, so it rounds as NumPy does for a served policy."""
        terms = jax.lax.optimization_barrier(jnp.broadcast_arrays(physical, *self._ranges))
        return jnp.clip(actions.normalize(*terms), -1, 1)


class ExploringPolicy(_ActorPolicy):
    """Plays an agent that is learning. Its weights are the agent's state and a key for the noise."""

    def __init__(self, actor: Actor, normalizer: Normalizer):
        super().__init__(actor)
        self._normalizer = normalizer

    def act(self, weights: Any, carry: ActorCarry, slots: Slots, replan: bool) -> tuple[ActorCarry, jax.Array]:
        agent_state, key = weights
        weights = Weights(self.actor.agent.policy_params(agent_state), self._normalizer)
        carry, action = self.actor.act(weights, carry, cast(Observation, slots.obs), slots.seed, slots.env.steps)
        return carry, explore(action, cast(OnlineAgentConfig, self.actor.config), key)


def physical_actions(
    actor: Actor, weights: Weights, inputs: Any, playing: jax.Array, replan: bool
) -> tuple[ActorCarry, jax.Array]:
    """Call `actor.act` with `inputs`, and convert its actions. A CPU skips the groups in which no slot is `playing`."""

    def act(weights: Weights, inputs: Any) -> tuple[ActorCarry, jax.Array]:
        carry, obs, seeds, steps = inputs
        carry, action = actor.act(weights, carry, obs, seeds, steps, replan)
        return carry, weights.normalizer.to_physical(action)

    @jax.custom_batching.sequential_vmap
    def act_in_groups(weights: Weights, inputs: Any, playing: jax.Array) -> tuple[ActorCarry, jax.Array]:
        def act_in_group(group: tuple[Any, jax.Array]) -> tuple[ActorCarry, jax.Array]:
            inputs, playing = group
            skipped = inputs[0], jnp.zeros((_CPU_GROUP, actor.action_size))
            return jax.lax.cond(playing.any(), lambda: act(weights, inputs), lambda: skipped)

        return map_in_groups(act_in_group, (inputs, playing), _CPU_GROUP)

    return act_in_groups(weights, inputs, playing) if on_cpu() and replan else act(weights, inputs)
