"""The rows that are counted from the real functions, compiled for an H100 through their GPU branches."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tabulate import tabulate

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.h100 import Program, compile_for_h100, find_h100
from mjxbigym.benchmark.launches import Counts, Launch, find_launches, host_waits
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.benchmark.workloads import Agents, full_size_learner, random_weights, small_learner
from mjxbigym.env import Env, EnvState, make
from mjxbigym.errors import UserError
from mjxbigym.policies.learned import ExploringPolicy, LearnedPolicy
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.results.scores import group
from mjxbigym.rollout.collector import Collector, CollectorState, restart_slots
from mjxbigym.rollout.starts import Pool, Slots
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.runtime.limits import bytes_of
from mjxbigym.runtime.progress import say
from mjxbigym.training.online import POOLED_STEPS, store_step

STATIC_COUNT = "static count"
_MOST_GIGABYTES = 24
_PROFILED = 40  # sources of launches, in the file beside each program
_TARGETS: dict[tuple[str, str], dict[str, float]] = {
    ("cqn_as", "float32"): {"launches": 1800, "GB moved": 60, "ms floor": 28},
    ("cqn_as", "bfloat16"): {"ms floor": 18},
    ("drqv2", "float32"): {"ms floor": 4.5},
    ("deas", "float32"): {"ms floor": 3},
}


class CompiledRows:
    """Each method gives one kind of row, and writes its programs to `folder`, with a profile of each."""

    def __init__(self, agents: Agents, folder: Path):
        self._agents = agents
        self._folder = folder

    def updates(self, config: BenchConfig) -> Iterator[Row]:
        """Compile each update with its sampling from a full replay. The first agent is also compiled in bfloat16."""
        env = _env(config, 1, "native")
        for name, precision in [(name, "float32") for name in config.agents] + [(config.agents[0], "bfloat16")]:
            agent = replace(self._agents(name, config.preset), precision=precision)
            learner = full_size_learner(env, agent, config.preset)
            key = jax.random.key(0)
            with tracing_for("gpu"):
                arguments = jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key
            program = self._compile(f"update_{name}_{precision}", learner.gradient_step, *arguments, donating=True)
            counts = Counts.of(find_launches(program.hlo))
            targets = _TARGETS.get((name, precision), {"ms floor": 2 * counts.products_ms})
            work = f"{name} update ({config.preset}, {precision})"
            yield from _rows(work, [program], targets if config.preset == "paper" else {})

    def step(self, config: BenchConfig) -> Iterator[Row]:
        """The main job: all that the device does in one step, while the host runs the physics of one environment."""
        yield from self._training_step(config, _env(config, 1, "native"), "step")

    def loop(self, config: BenchConfig) -> Iterator[Row]:
        """Compile one step of training with many environments, with one of its updates."""
        yield from self._training_step(config, _env(config, min(config.sizes), "mjx_warp"), "loop")

    def scoring(self, config: BenchConfig) -> Iterator[Row]:
        """A chunk of scoring, with a lane for each checkpoint. The figures are for each of its steps."""
        env = _env(config, max(config.sizes), "mjx_warp")
        learner = small_learner(env, self._agents(config.agents[0], config.preset))
        collector = Collector(env, LearnedPolicy(env, learner.actor), env.devices)
        size = math.ceil(env.num_envs / SCORED_CHECKPOINTS)
        with tracing_for("gpu"):
            lane = jax.eval_shape(partial(random_weights, learner)), _abstract_collector(collector, env, size, size)
        lanes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((SCORED_CHECKPOINTS, *leaf.shape), leaf.dtype), lane)
        program = self._compile("scoring", collector.compiled_chunk, *lanes)
        work = f"{config.agents[0]} scoring step ({config.preset}), mjx_warp x {SCORED_CHECKPOINTS * size}"
        yield from _rows(work, [program], steps=collector.chunk_steps)
        yield Row(work, "waits for the host", Series(STATIC_COUNT, [host_waits(program.hlo)]), at_most=0, is_check=True)

    def simulation(self, config: BenchConfig) -> Iterator[Row]:
        """Warp's kernels are outside XLA's program, where each control step is one launch."""
        env = _env(config, size := max(config.sizes), "mjx_warp")
        state = _abstract_state(env, size)
        action = jax.ShapeDtypeStruct((size, env.action_size), np.float32)
        yield from _rows(f"control step, mjx_warp x {size}", [self._compile("control_step", env.drive, state, action)])
        yield from _rows(f"three cameras x {size}", [self._compile("cameras", env.observe, state)])

    def _training_step(self, config: BenchConfig, env: Env, name: str) -> Iterator[Row]:
        agent = config.agents[0]
        size = env.num_envs
        learner = full_size_learner(env, self._agents(agent, config.preset), config.preset)
        if not learner.replay.lanes:
            raise UserError(f"{agent} has no online step. Put an online agent first in agents=.")
        collector = Collector(env, ExploringPolicy(learner.actor, learner.normalizer), with_terms=False)
        key = jax.random.key(0)
        active = np.ones(size, bool)
        with tracing_for("gpu"):
            agent_state, replay_state = jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init)
            learnt = agent_state, learner.no_losses(agent_state, replay_state)
            state = _abstract_collector(collector, env, size, POOLED_STEPS * size)
            _, collected = collector.compiled_step.eval_shape((agent_state, key), state, active)
        if env.engine.on_host:
            slots = state.slots
            action = collected.step.action
            parts = {
                "act": (partial(collector.act, replan=True), (agent_state, key), state.carry, slots, active),
                "observe": (partial(collector.finish, look=True), slots, action, slots.env, active),
                "restart": (restart_slots, slots, state.pool),
            }
        else:
            parts = {"collect": (collector.compiled_step, (agent_state, key), state, active)}
        programs = [self._compile(f"{name}_{part}", *call) for part, call in parts.items()]
        stored = replay_state, collected, state.slots.obs
        programs.append(self._compile(f"{name}_update", learner.update, learnt, replay_state, key, donating=True))
        programs.append(self._compile(f"{name}_store", partial(store_step, learner), *stored, donating=True))
        work = f"{agent} training step ({config.preset}), {env.config.engine} x {size}"
        yield from _rows(work, programs, held=(agent_state, replay_state, state))

    def _compile(self, name: str, function: Any, *arguments: Any, donating: bool = False) -> Program:
        say(f"Compiling {name}")
        program = compile_for_h100(function, *arguments, donating=donating)
        self._folder.mkdir(exist_ok=True)
        (self._folder / f"{name}.hlo").write_text(program.hlo, encoding="utf-8")
        (self._folder / f"{name}.txt").write_text(_profile(find_launches(program.hlo)), encoding="utf-8")
        return program


def _env(config: BenchConfig, size: int, engine: str) -> Env:
    find_h100()  # so that a missing plugin is found before any tracing
    return make(config.tasks[0], size, engine, config.wbc)


def _abstract_state(env: Env, size: int) -> Any:
    model = env.model
    shapes = (model.nq,), (model.nv,), (model.nmocap, 3)
    fields = [np.zeros((size, *shape), np.float32) for shape in shapes]
    return jax.eval_shape(env.restore, *fields, np.zeros((size, len(env.task.lamps)), bool))


def _abstract_collector(collector: Collector, env: Env, size: int, capacity: int) -> Any:
    def init(state: EnvState) -> CollectorState:
        starts = Slots(state, jnp.zeros(capacity, jnp.uint32), env.spec.zeros(capacity))
        return collector.init(Pool.of(starts, capacity), size)

    return jax.eval_shape(init, _abstract_state(env, capacity))


def _rows(
    work: str, programs: list[Program], targets: Mapping[str, float] | None = None, held: Any = None, steps: int = 1
) -> Iterator[Row]:
    """`programs` run in turn. With all the arrays that a job has `held` between them, it must fit a 24 GB card."""
    counts = Counts.of([launch for program in programs for launch in find_launches(program.hlo)])
    working = max(program.working_bytes for program in programs)
    figures = {
        "launches": counts.launches / steps,
        "GB moved": counts.gigabytes / steps,
        "GFLOP": counts.gigaflop / steps,
        "GB of working memory": working / 1e9,
        "ms of products": counts.products_ms / steps,
        "ms floor": counts.floor_ms / steps,
    }
    for unit, figure in figures.items():
        yield Row(work, unit, Series(STATIC_COUNT, [figure]), at_most=(targets or {}).get(unit))
    if held is not None:
        total = Series(STATIC_COUNT, [(bytes_of(held) + working) / 1e9])
        yield Row(work, "GB with the replay", total, at_most=_MOST_GIGABYTES, is_check=True)


def _profile(launches: list[Launch]) -> str:
    """The operations that add most to the floor."""
    by_source = group(launches, lambda launch: launch.source)
    ranked = sorted(((Counts.of(own), source) for source, own in by_source.items()), key=lambda x: -x[0].floor_ms)
    lines = [[counts.floor_ms, counts.launches, counts.gigabytes, source] for counts, source in ranked[:_PROFILED]]
    return tabulate(lines, ["Floor (ms)", "Launches", "GB", "Operation"], floatfmt=".2f") + "\n"
