"""The rows that are counted from the real functions, compiled for an H100 through their GPU branches."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tabulate import tabulate

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.h100 import Program, compile_for_h100, find_h100
from mjxbigym.benchmark.launches import Counts, Launch, find_launches
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.benchmark.workloads import Agents, full_size_learner
from mjxbigym.env import Env, make
from mjxbigym.errors import UserError
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.runtime.progress import say
from mjxbigym.training.online_step import OnlineStep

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
        self._agents, self._folder = agents, folder

    def updates(self, config: BenchConfig) -> Iterator[Row]:
        """With their sampling from a replay of the full size. The first agent is also compiled in bfloat16."""
        env = _env(config, 1, "native")
        for name, precision in [(name, "float32") for name in config.agents] + [(config.agents[0], "bfloat16")]:
            agent = replace(self._agents(name, config.preset), precision=precision)
            learner, key = full_size_learner(env, agent, config.preset), jax.random.key(0)
            with tracing_for("gpu"):
                arguments = jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key
            program = self._compile(f"update_{name}_{precision}", learner.update, *arguments, donating=True)
            counts = Counts.of(find_launches(program.hlo))
            targets = _TARGETS.get((name, precision), {"ms floor": 2 * counts.products_ms})
            work = f"{name} update ({config.preset}, {precision})"
            yield from _rows(work, [program], targets if config.preset == "paper" else {})

    def step(self, config: BenchConfig) -> Iterator[Row]:
        """The main job: all that the device does in one step, while the host runs the physics of one environment."""
        env = _env(config, 1, "native")
        step, state, tally = self._online(config, env)
        actor, action = state.actor, jax.ShapeDtypeStruct((1, env.action_size), np.float32)
        without_agent, learnt = state.replace(agent=None), (state.agent, tally)
        stepped = actor, action, state.env, state.observation
        programs = [
            self._compile("step_act", step.act, state.agent, actor, state.observation, state.key),
            self._compile("step_update", step.update, learnt, state.replay, state.key, donating=True),
            self._compile("step_observe", env.observe, state.env),
            self._compile("step_store", step.store, without_agent, tally, *stepped, donating=True),
        ]
        yield from _rows(f"{config.agents[0]} training step ({config.preset}), native x 1", programs, held=state)

    def loop(self, config: BenchConfig) -> Iterator[Row]:
        """One turn of the loop that trains with many environments, with one of its updates."""
        env = _env(config, min(config.sizes), "mjx_warp")
        step, state, tally = self._online(config, env)
        program = self._compile("loop", step.chunk, state, tally, 1, donating=True)
        work = f"{config.agents[0]} training loop ({config.preset}), mjx_warp x {env.num_envs}"
        yield from _rows(work, [program], held=state)

    def simulation(self, config: BenchConfig) -> Iterator[Row]:
        """Warp's kernels are outside XLA's program, where each control step is one launch."""
        env = _env(config, size := max(config.sizes), "mjx_warp")
        state, action = _abstract_state(env), jax.ShapeDtypeStruct((size, env.action_size), np.float32)
        yield from _rows(f"control step, mjx_warp x {size}", [self._compile("control_step", env.drive, state, action)])
        yield from _rows(f"three cameras x {size}", [self._compile("cameras", env.observe, state)])

    def _online(self, config: BenchConfig, env: Env) -> tuple[OnlineStep, Any, Any]:
        """The first agent's step, with the shapes of its state and its tally."""
        learner = full_size_learner(env, self._agents(config.agents[0], config.preset), config.preset)
        if not learner.replay.lanes:
            raise UserError(f"{config.agents[0]} has no online step. Put an online agent first in agents=.")
        step, replay_state = OnlineStep(env, learner), jax.eval_shape(learner.replay.init)
        with tracing_for("gpu"):
            state = jax.eval_shape(step.initial_state, replay_state, _abstract_state(env), jax.random.key(0))
            return step, state, learner.no_updates(state.agent, replay_state)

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


def _abstract_state(env: Env) -> Any:
    model = env.model
    shapes = (model.nq,), (model.nv,), (model.nmocap, 3)
    fields = [np.zeros((env.num_envs, *shape), np.float32) for shape in shapes]
    return jax.eval_shape(env.restore, *fields, np.zeros((env.num_envs, len(env.task.lamps)), bool))


def _rows(
    work: str, programs: list[Program], targets: Mapping[str, float] | None = None, held: Any = None
) -> Iterator[Row]:
    """`programs` run in turn. With all the arrays that a job has `held` between them, it must fit a 24 GB card."""
    counts = Counts.of([launch for program in programs for launch in find_launches(program.hlo)])
    working = max(program.working_bytes for program in programs)
    figures = {
        "launches": counts.launches,
        "GB moved": counts.gigabytes,
        "GFLOP": counts.gigaflop,
        "GB of working memory": working / 1e9,
        "ms of products": counts.products_ms,
        "ms floor": counts.floor_ms,
    }
    for unit, figure in figures.items():
        yield Row(work, unit, Series(STATIC_COUNT, [figure]), at_most=(targets or {}).get(unit))
    if held is not None:
        resident = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(held))
        total = Series(STATIC_COUNT, [(resident + working) / 1e9])
        yield Row(work, "GB with the replay", total, at_most=_MOST_GIGABYTES, is_check=True)


def _profile(launches: list[Launch]) -> str:
    """The operations that add most to the floor."""
    by_source: dict[str, list[Launch]] = {}
    for launch in launches:
        by_source.setdefault(launch.source, []).append(launch)
    ranked = sorted(((Counts.of(group), source) for source, group in by_source.items()), key=lambda x: -x[0].floor_ms)
    lines = [[counts.floor_ms, counts.launches, counts.gigabytes, source] for counts, source in ranked[:_PROFILED]]
    return tabulate(lines, ["Floor (ms)", "Launches", "GB", "Operation"], floatfmt=".2f") + "\n"
