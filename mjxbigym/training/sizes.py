"""What a run will need at the least, worked out from its settings before anything is made."""

from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.agents.agent import AgentConfig
from mjxbigym.demos.store import scripted_demos
from mjxbigym.demos.workers import BATCH
from mjxbigym.env import Env
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import DEMONSTRATIONS
from mjxbigym.runs.paper import agent_settings
from mjxbigym.runtime.limits import Need, bytes_of, check_fit
from mjxbigym.training.config import TrainConfig
from mjxbigym.types import Normalizer, Weights

REPLAY_REMEDY = "Use fewer demonstrations or rollouts, or give an online agent a lower agent.replay_capacity."


def lane_rows(config: TrainConfig, env: Env) -> int:
    """Set aside no more rows than the run needs.

    Each episode takes one extra row, and there are enough of those if episodes average 20 steps.
    """
    steps = config.fresh_budget.steps_per_env(env.num_envs)
    kept = min(steps, max(config.agent.replay_capacity // env.num_envs, env.task.time_limit))
    return kept + kept // 20 + 2


def check_sizes(config: TrainConfig, env: Env) -> None:
    """It needs only arithmetic, so it comes before `agent_shapes`, which runs the agent's code."""
    agent = config.agent
    stack = config.agent.frame_stack * env.spec.bytes
    samples = stack + 4 * agent.horizon.planned * env.action_size
    settings = ["agent.batch_size", *["agent.demo_batch_size"] * bool(agent.batch_sizes[1]), "agent.frame_stack"]
    remedy = f"Lower {' or '.join(dict.fromkeys([*settings, *_enlarged(agent)]))}."
    needs = [Need("an update's batch", sum(agent.batch_sizes) * samples / config.devices, remedy)]
    if config.is_online:
        in_progress = env.num_envs * (2 * stack + 3 * env.spec.bytes + env.episode_bytes)
        needs.append(Need("the episodes in progress", in_progress, "Lower num_envs."))
        remedy = REPLAY_REMEDY if env.num_envs == 1 else "Lower num_envs, or else agent.replay_capacity."
        needs.append(Need("replay", env.num_envs * lane_rows(config, env) * env.spec.bytes, remedy))
    check_fit(needs)


def check_demonstrations(config: TrainConfig, env: Env) -> None:
    """Making thousands takes hours, so the first few say whether all will fit."""
    if config.demos.source == "scripted" and (count := config.demos.count or 0) > DEMONSTRATIONS:
        shortest = min(len(demo) for demo in scripted_demos(env, BATCH))
        check_fit([Need("the demonstrations' images", count * shortest * env.spec.bytes, "Lower demos.count.")])


def agent_shapes(config: AgentConfig, env: Env) -> tuple[Actor, Weights]:
    """Return an actor, and the shapes of what its checkpoints hold. It refuses an agent whose state cannot fit."""
    normalizer = Normalizer(jnp.zeros(env.state_size), jnp.ones(env.state_size), env.action_low, env.action_high)
    actor = Actor(config, env.spec, env.action_size)

    def first_state() -> tuple[Any, Any]:
        state = actor.agent.init(actor.init(1).stack, jax.random.key(0))
        return state, actor.agent.policy_params(state)

    state, params = jax.eval_shape(first_state)
    remedy = f"Lower {' or '.join(_enlarged(config)) or 'the sizes of its networks'}."
    check_fit([Need("the agent's weights and its optimiser", bytes_of(state), remedy)])
    return actor, Weights(params, normalizer)


def _enlarged(config: AgentConfig) -> list[str]:
    """The whole-number settings that are far above the paper's or, for another agent, in the thousands."""
    papers = agent_settings(config.schema)

    def size(value: object) -> int:
        return max(map(size, value), default=0) if isinstance(value, list) else value if isinstance(value, int) else 0

    return [f"agent.{key}" for key, value in asdict(config).items() if size(value) > 2 * size(papers.get(key, 1000))]
