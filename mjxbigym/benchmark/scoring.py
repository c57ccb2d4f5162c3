"""The rows on scoring checkpoints. Their weights are random, which does not change the work."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxbigym.benchmark.baselines import OpenGLCameras, SerialRobot, UnavailableError
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Series, Work, in_seconds, race
from mjxbigym.benchmark.workloads import Agents, random_weights, small_learner, standing
from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.evaluation.jobs import usual_batch
from mjxbigym.evaluation.states import StatesFile
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.protocol import EVALUATION_SEEDS, SCORED_CHECKPOINTS
from mjxbigym.results.records import Entry
from mjxbigym.rollout.lanes import Assignment, Lanes
from mjxbigym.rollout.starts import warmed_up
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.tasks import get_task
from mjxbigym.types import Observation, Weights

_LONG_EPISODE = 10  # times as long as the others that are timed


def scoring(config: BenchConfig, agents: Agents) -> Iterator[Row]:
    """Five checkpoints of the first agent. On a CPU, also with its quick networks, whose plans cost little."""
    task = get_task(config.tasks[0])
    task = replace(task, time_limit=config.scored_steps or task.time_limit, failure=None)  # so all take as long
    seeds = EVALUATION_SEEDS[: config.scored_episodes]
    episodes = SCORED_CHECKPOINTS * len(seeds)
    env = config.env(task, min(usual_batch(), episodes))
    for preset in dict.fromkeys(["quick", config.preset] if on_cpu() else [config.preset]):
        learner = small_learner(env, agents(config.agents[0], preset))
        actor = learner.actor
        weights = random_weights(learner)
        ours = _scored(env, actor, [(weights, seeds)] * SCORED_CHECKPOINTS)
        work = f"scoring {episodes} episodes of {task.time_limit} steps, {config.agents[0]} ({preset})"
        if on_cpu():
            yield from _against_baselines(config, work, ours, env, actor, weights, seeds)
        else:
            started = time.perf_counter()
            ours()
            once = Series(f"{env.config.engine}, with compiling", [time.perf_counter() - started])
            yield Row(work, "s", once, at_most=120 * episodes / 500)
        if preset == "quick":
            yield _one_long_episode(config, env, actor, weights, seeds)
            yield _keeping_states(config, env, actor, weights, seeds)


def _against_baselines(
    config: BenchConfig, work: str, ours: Work, env: Env, actor: Actor, weights: Weights, seeds: range
) -> Iterator[Row]:
    act = jax.jit(actor.act)
    parts = partial(_parts_alone, env, actor, weights, act, seeds)
    works: dict[str, Work] = {env.config.engine: ours, "each part alone": parts}
    note = ""
    with contextlib.ExitStack() as opened:
        try:
            robot = SerialRobot(env)
            cameras = opened.enter_context(contextlib.closing(OpenGLCameras(robot)))
            works["serial loop with mujoco.Renderer"] = partial(_serially, env, robot, cameras, actor, weights, act)
        except UnavailableError as reason:
            note = f"No serial baseline: {reason}."
        scored, *baselines = race(works, config.rounds, config.seconds)
    for baseline, target in zip(baselines, (0.85, 8), strict=False):
        yield Row(work, "episodes/s", scored, baseline, at_least=target, note=note)


def _one_long_episode(config: BenchConfig, env: Env, actor: Actor, weights: Weights, seeds: range) -> Row:
    """The other checkpoints give actions that are not finite, which ends their episodes at the first step."""
    task = replace(env.task, time_limit=_LONG_EPISODE * env.task.time_limit)
    broken = weights._replace(normalizer=jax.tree.map(lambda field: field * np.nan, weights.normalizer))
    long = [(weights, seeds[:1])]
    among_others = _scored(env.replace(task), actor, long + [(broken, seeds)] * (SCORED_CHECKPOINTS - 1), units=1)
    works = {"among episodes that end at once": among_others, "alone": _scored(env.replace(task, 1), actor, long)}
    ours, alone = race(works, config.rounds, config.seconds)
    return Row(f"scoring one episode of {task.time_limit} steps", "episodes/s", ours, alone, at_least=0.85)


def _keeping_states(config: BenchConfig, env: Env, actor: Actor, weights: Weights, seeds: range) -> Row:
    """Time the writing of episodes' states against playing them."""
    lanes = Lanes(env, LearnedPolicy(env, actor), env.devices)
    entry = Entry(env.task.name, 0, "any", "any", "", seeds.start, len(seeds), [None], "", {}, [])
    episodes: list[Episode] = []

    def play() -> float:
        assignments = [Assignment(partial(jax.device_get, weights), seeds)] * SCORED_CHECKPOINTS
        episodes[:] = (episode for _, episode in lanes.play(assignments))
        return len(episodes)

    def keep() -> float:
        with tempfile.TemporaryDirectory() as folder:
            states = StatesFile(Path(folder), entry, None)
            for episode in episodes:
                states.add(episode)
        return len(episodes)

    playing, keeping = race({"playing it": play, "keeping its states": keep}, config.rounds, config.seconds)
    work = f"an episode of {env.task.time_limit} steps"
    return Row(work, "ms", in_seconds(keeping, 1000), in_seconds(playing, 1000), at_most=0.05)


def _scored(env: Env, actor: Actor, turns: Sequence[tuple[Weights, range]], units: int | None = None) -> Work:
    lanes = Lanes(env, LearnedPolicy(env, actor), env.devices)
    assignments = [Assignment(partial(jax.device_get, weights), seeds) for weights, seeds in turns]

    def play() -> float:
        episodes = sum(1 for _ in lanes.play(assignments))
        return units or episodes

    return play


def _parts_alone(env: Env, actor: Actor, weights: Weights, act: Callable[..., Any], seeds: range) -> float:
    """Warm up, then step, then render, then plan, each in a loop of its own and as much as scoring needs."""
    (_, start), *_ = warmed_up(env, seeds, min(len(seeds), env.num_envs))
    start = jax.device_put(jax.tree.map(lambda row: np.repeat(row[None], env.num_envs, axis=0), start))
    calls = range(round(SCORED_CHECKPOINTS * len(seeds) * env.task.time_limit / env.num_envs))
    state = start
    action = jax.device_put(standing(env))
    carry = actor.init(env.num_envs)
    for call in calls:
        state = env.drive(state if call % env.task.time_limit else start, action)
    for _ in calls:
        obs = jax.block_until_ready(env.observe(state))
    for call in calls:
        carry, _ = act(weights, carry, obs, np.zeros(env.num_envs, np.uint32), np.full(env.num_envs, call, np.int32))
    jax.block_until_ready(carry)
    return len(calls) * env.num_envs / env.task.time_limit


def _serially(
    env: Env, robot: SerialRobot, cameras: OpenGLCameras, actor: Actor, weights: Weights, act: Callable[..., Any]
) -> float:
    robot.reset(EVALUATION_SEEDS[0])
    carry = actor.init(1)
    normalizer = jax.device_get(weights.normalizer)
    for step in range(env.task.time_limit):
        state = np.resize(np.r_[robot.data.qpos, robot.data.qvel], (1, env.state_size))  # as cheap as the real one
        obs = Observation(*jax.device_put((cameras.render()[None], state)))
        carry, action = act(weights, carry, obs, np.zeros(1, np.uint32), np.full(1, step, np.int32))
        robot.step(normalizer.to_physical(np.asarray(action)[0]))
    return 1
