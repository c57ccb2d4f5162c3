"""The learners that the benchmark times and compiles. Their weights are random, which does not change the work."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.agent import AgentConfig, OnlineAgentConfig
from mjxbigym.env import Env, actions
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import DEMONSTRATIONS
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.learner import Learner
from mjxbigym.training.replay import Replay, ReplayState
from mjxbigym.types import Normalizer

Agents = Callable[[str, str], AgentConfig]  # from its name and a preset

_DEMO_ROWS = 1000
_ONLINE_ROWS = 106_052  # what a run at the paper's budget sets aside


def idle_actor(env: Env, agent: AgentConfig) -> Actor:
    """Its actions stay close to standing still, as a random policy's would not."""
    standing = jnp.asarray(actions.standing_action(env.action_size))
    normalizer = Normalizer(jnp.zeros(env.state_size), jnp.ones(env.state_size), standing - 0.02, standing + 0.02)
    return Actor(agent.build(env.action_size), agent, normalizer)


def small_learner(env: Env, agent: AgentConfig) -> Learner:
    """Its replay holds only two demonstrations."""
    return Learner(idle_actor(env, agent), Replay(env.state_size, env.action_size, 2 * _DEMO_ROWS), Devices())


def full_size_learner(env: Env, agent: AgentConfig, preset: str) -> Learner:
    """Its replay is as large as that of a whole run with this preset."""
    demos, online_rows = (DEMONSTRATIONS, _ONLINE_ROWS) if preset == "paper" else (1, 2000)
    lanes = (env.num_envs, online_rows // env.num_envs) if isinstance(agent, OnlineAgentConfig) else ()
    replay = Replay(env.state_size, env.action_size, demos * _DEMO_ROWS, *lanes)
    return Learner(idle_actor(env, agent), replay, Devices())


def blank_demonstrations(replay: Replay) -> ReplayState:
    taken = np.zeros((_DEMO_ROWS - 1, replay.action_size), np.float32)
    return replay.close_recorded(replay.init(), [taken] * (replay.recorded_rows // _DEMO_ROWS), 1.0, True)
