"""An agent by its content: the code that it learns by, and what it computes when it acts."""

import functools

import jax
import jax.numpy as jnp

from mjxbigym.agents.actor import Actor
from mjxbigym.agents.agent import AgentConfig
from mjxbigym.hardware import tracing_for
from mjxbigym.identity import file_digest
from mjxbigym.identity.code import code_of_modules
from mjxbigym.identity.traces import trace_digest
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.types import Observation, Params, Scaling

# Besides an agent's own modules, these decide what it learns from and when.
_LOOP = [
    *("mjxbigym.replay", "mjxbigym.types", "mjxbigym.training.learning", "mjxbigym.training.loading"),
    *("mjxbigym.training.offline", "mjxbigym.training.online", "mjxbigym.training.online_step"),
]


@functools.cache
def code_digests(schema: type[AgentConfig]) -> dict[str, str]:
    """By module. They are read once, since an edit does not reach a class that has been imported."""
    own = [base.__module__ for base in schema.__mro__ if issubclass(base, AgentConfig)]
    return code_of_modules([*own, *_LOOP], ours=["mjxbigym.agents", *_LOOP]).imported_digests()


def agent_content(config: AgentConfig) -> dict[str, str]:
    """Its code, and the files that its settings name."""
    return code_digests(type(config)) | {setting: file_digest(path) for setting, path in config.files().items()}


def acting_digest(config: AgentConfig, params: Params, scaling: Scaling) -> str:
    """It stays the same if only the way that the agent learns is edited. The arrays need only their shapes."""
    agent = config.build(len(scaling.action_low))

    def first_action(params: Params, scaling: Scaling, observation: Observation, seeds: jax.Array) -> object:
        actor = Actor(agent, config, scaling)
        return actor.act(params, actor.init(seeds), observation)

    rgb = jax.ShapeDtypeStruct((1, len(CAMERAS), IMAGE_SIZE, IMAGE_SIZE, 3), jnp.uint8)
    state = jax.ShapeDtypeStruct((1, len(scaling.state_mean)), jnp.float32)
    arguments = params, scaling, Observation(rgb, state), jax.ShapeDtypeStruct((1,), jnp.uint32)  # type: ignore[arg-type]
    with tracing_for("cpu"):
        return trace_digest(first_action, *jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments))
