"""The rows on updates and scoring. Replay is blank and weights are random, which does not change the work."""

import contextlib
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.planner import Planner
from mjxbigym.agents.products import PRECISIONS
from mjxbigym.benchmark.baselines import OpenGLCameras, SerialRobot, UnavailableError
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.counting import count_flop
from mjxbigym.benchmark.timing import Row, Series, Work, in_seconds, race
from mjxbigym.benchmark.workloads import Agents, blank_demonstrations, full_size_learner, idle_actor, small_learner
from mjxbigym.env import Env, make
from mjxbigym.evaluation.jobs import usual_batch
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.protocol import EVALUATION_SEEDS, SCORED_CHECKPOINTS
from mjxbigym.rollout.host_loop import play_all
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.tasks import get_task
from mjxbigym.training.learner import Learner, Loop
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.replay import Replay
from mjxbigym.types import Observation, Params

_H100_MS = {"cqn_as": 30, "drqv2": 10, "deas": 7}  # the targets for a training step
_SHARE_OF_PEAK = {"cqn_as": 0.8, "drqv2": 0.65, "deas": 0.65}  # and for an update, beside a large product
_PRODUCT_SIZE = 4096


def updates(config: BenchConfig, agents: Agents) -> Iterator[Row]:
    """Sampling, augmentation and the optimiser are timed, but only products and convolutions are counted."""
    env, matrix = config.env(config.tasks[0], 1), jnp.ones((_PRODUCT_SIZE, _PRODUCT_SIZE))
    multiply = jax.jit(partial(jnp.matmul, precision="highest"))

    def product() -> float:
        multiply(matrix, matrix).block_until_ready()
        return 2 * _PRODUCT_SIZE**3 / 1e9

    for name in config.agents:
        works: dict[str, Work] = {"float32 product": product}
        for precision in PRECISIONS:
            learner = small_learner(env, replace(agents(name, config.preset), precision=precision))
            replay_state = blank_demonstrations(learner.replay)
            loop = OfflineLoop(learner, replay_state, seed=0)
            gigaflop = count_flop(learner.update, loop.agent_state, replay_state, jax.random.key(0)) / 1e9
            works[precision] = partial(_advance, loop, gigaflop)
        peak, *ours = race(works, config.rounds, config.seconds)
        work = f"{name} update ({config.preset}, {gigaflop:,.1f} GFLOP)"
        yield Row(work, "GFLOP/s", ours[0], peak, at_least=_SHARE_OF_PEAK.get(name))
        yield Row(work, "GFLOP/s", ours[1], ours[0], at_least=1.4)
        yield from (Row(work, "ms", in_seconds(series, 1000 * gigaflop)) for series in ours)


def training(config: BenchConfig, agents: Agents) -> Iterator[Row]:
    """Whole steps with a replay of the run's full size: acting, physics, cameras and the update. Then the memory."""
    env = config.env(config.tasks[0], 1)
    for name in config.agents:
        learner = full_size_learner(env, agents(name, config.preset), config.preset)
        if learner.replay.lanes:
            loop: Loop = OnlineLoop(env, learner, blank_demonstrations(learner.replay), seed=0)
        else:
            loop = OfflineLoop(learner, blank_demonstrations(learner.replay), seed=0)
        work = partial(_advance, loop, 1)
        (steps,) = race({env.config.engine: work}, config.rounds, config.seconds)
        target = None if on_cpu() or config.preset != "paper" else _H100_MS.get(name)
        yield Row(f"{name} training step ({config.preset})", "ms", in_seconds(steps, 1000), at_most=target)
        before = _peak_memory()
        race({"again": work}, config.rounds, config.seconds)
        yield Row(f"{name}, memory so far", "GB", Series("peak", [_peak_memory()]), at_most=24, is_check=True)
        growth = Series("over as many steps again", [_peak_memory() - before])
        yield Row(f"{name}, growth of memory", "GB", growth, at_most=0.25, is_check=True)
        del loop, work


def scoring(config: BenchConfig, agents: Agents) -> Iterator[Row]:
    """Five checkpoints of the first agent. On a CPU, also with its quick networks, whose plans cost little."""
    task, episodes = get_task(config.tasks[0]), SCORED_CHECKPOINTS * config.scored_episodes
    task = replace(task, time_limit=config.scored_steps or task.time_limit, failure=None)  # so all take as long
    env = make(task, min(usual_batch(), episodes), config.engine, config.wbc)
    for preset in dict.fromkeys(["quick", config.preset] if on_cpu() else [config.preset]):
        actor = idle_actor(env, agents(config.agents[0], preset))
        state = Learner(actor, Replay(1, 1, 1), Devices()).init(jax.random.key(0))
        params = actor.agent.policy_params(state)
        planner = Planner(actor.config, env.action_size, env.num_envs, env.devices)
        policies = [LearnedPolicy(env, planner, params, actor.normalizer) for _ in range(SCORED_CHECKPOINTS)]
        ours = {env.config.engine: partial(_score, env, policies, EVALUATION_SEEDS[: config.scored_episodes])}
        work = f"scoring {episodes} episodes of {task.time_limit} steps, {config.agents[0]} ({preset})"
        if not on_cpu():
            started = time.perf_counter()
            ours[env.config.engine]()
            once = Series(f"{env.config.engine}, with compiling", [time.perf_counter() - started])
            yield Row(work, "s", once, at_most=120 * episodes / 500)
            continue
        try:
            robot = SerialRobot(env)
            with contextlib.closing(OpenGLCameras(robot)) as cameras:
                serial = partial(_score_serially, env, robot, cameras, actor, params, jax.jit(actor.act))
                both = race(ours | {"serial loop with mujoco.Renderer": serial}, config.rounds, config.seconds)
        except UnavailableError as reason:
            yield Row(work, "episodes/s", race(ours, config.rounds, config.seconds)[0], note=f"No baseline: {reason}.")
        else:
            yield Row(work, "episodes/s", both[0], both[1], at_least=8)


def _advance(loop: Loop, units_each: float) -> float:
    return units_each * int(loop.advance(1 if on_cpu() else 10)[0].updates)


def _peak_memory() -> float:
    if on_cpu():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    warp = sys.modules.get("warp")
    of_warp = warp.get_mempool_used_mem_high() if warp and warp.is_cuda_available() else 0
    return (jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] + of_warp) / 1e9


def _score(env: Env, policies: Sequence[LearnedPolicy], seeds: Sequence[int]) -> float:
    return sum(1 for _ in play_all(env, ((policy, seed) for policy in policies for seed in seeds), seeds))


def _score_serially(
    env: Env, robot: SerialRobot, cameras: OpenGLCameras, actor: Actor, params: Params, act: Callable[..., Any]
) -> float:
    robot.reset(EVALUATION_SEEDS[0])
    carry, normalizer = actor.init(jnp.zeros(1, jnp.uint32)), jax.device_get(actor.normalizer)
    for _ in range(env.task.time_limit):
        state = np.resize(np.r_[robot.data.qpos, robot.data.qvel], (1, env.state_size))  # as cheap as the real one
        carry, action = act(params, carry, Observation(*jax.device_put((cameras.render()[None], state))))
        robot.step(normalizer.to_physical(np.asarray(action)[0]))
    return 1
