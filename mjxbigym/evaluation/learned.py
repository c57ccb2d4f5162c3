"""A checkpoint as a policy."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym import actions
from mjxbigym.agents.actor import Actor, ActorCarry
from mjxbigym.agents.agent import AgentConfig
from mjxbigym.env import Env, EnvState
from mjxbigym.types import Params, Scaling


class LearnedPolicy:
    """Sees the cameras and the proprioception, and nothing else of the state."""

    def __init__(self, env: Env, config: AgentConfig):
        self._env, self._config, self._agent = env, config, config.build(env.action_size)
        self._compiled_act = jax.jit(self._act)

    def load(self, params: Params, scaling: Scaling) -> "LearnedPolicy":
        """Take a checkpoint's weights. Those of one run share one compilation."""
        self._params, self._scaling = params, scaling
        return self

    def init(self, seeds: Sequence[int]) -> ActorCarry:
        return Actor(self._agent, self._config, self._scaling).init(jnp.asarray(np.array(seeds, np.uint32)))

    def act(self, carry: ActorCarry, state: EnvState) -> tuple[ActorCarry, jax.Array]:
        return self._compiled_act(self._params, self._scaling, carry, state)

    def _act(
        self, params: Params, scaling: Scaling, carry: ActorCarry, state: EnvState
    ) -> tuple[ActorCarry, jax.Array]:
        actor = Actor(self._agent, self._config, scaling)
        carry, action = actor.act(params, carry, self._env.observe(state, actor.looks(carry) & ~state.done))
        # The checkpoint's own ranges say what its actions mean.
        return carry, self._env.normalize_action(actions.denormalize(action, scaling.action_low, scaling.action_high))
