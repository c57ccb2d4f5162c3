"""The learners that the benchmark times and compiles. Their weights are random, which does not change the work."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.agent import AgentConfig, OnlineAgentConfig
from mjxbigym.env import Env, actions
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import DEMONSTRATIONS
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.learner import Learner
from mjxbigym.training.replay import Replay, ReplayState
from mjxbigym.types import Normalizer, Weights

Agents = Callable[[str, str], AgentConfig]  # from its name and a preset

_DEMO_ROWS = 1000
_ONLINE_ROWS = 106_052  # what a run at the paper's budget sets aside


def small_learner(env: Env, agent: AgentConfig) -> Learner:
    """Its replay holds only two demonstrations."""
    return _idle_learner(env, agent, Replay(env.spec, env.action_size, 2 * _DEMO_ROWS))


def full_size_learner(env: Env, agent: AgentConfig, preset: str) -> Learner:
    """Its replay is as large as that of a whole run with this preset."""
    demos, online_rows = (DEMONSTRATIONS, _ONLINE_ROWS) if preset == "paper" else (1, 2000)
    lanes = (env.num_envs, online_rows // env.num_envs) if isinstance(agent, OnlineAgentConfig) else ()
    return _idle_learner(env, agent, Replay(env.spec, env.action_size, demos * _DEMO_ROWS, *lanes))


def random_weights(learner: Learner) -> Weights:
    return learner.weights(learner.init(jax.random.key(0)))


def blank_demonstrations(replay: Replay) -> ReplayState:
    taken = np.zeros((_DEMO_ROWS - 1, replay.action_size), np.float32)
    return replay.close_recorded(replay.init(), [taken] * (replay.recorded_rows // _DEMO_ROWS), 1.0, True)


def standing(env: Env) -> np.ndarray:
    """Return normalised actions [N, A] that keep the robots standing."""
    return np.tile(env.normalize_action(actions.standing_action(env.action_size)), (env.num_envs, 1))


def _idle_learner(env: Env, agent: AgentConfig, replay: Replay) -> Learner:
    """When its weights are scored, they stay close to standing still, as a random policy would not."""
    still = jnp.asarray(actions.standing_action(env.action_size))
    normalizer = Normalizer(jnp.zeros(env.state_size), jnp.ones(env.state_size), still - 0.02, still + 0.02)
    return Learner(Actor(agent, env.spec, env.action_size), normalizer, replay, Devices())
