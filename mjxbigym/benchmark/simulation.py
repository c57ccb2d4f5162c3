"""The rows on stepping and rendering. They replay a second from the middle of a demonstration."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import jax
import joblib
import numpy as np
from mujoco.batch import Batch

from mjxbigym.benchmark.baselines import SerialRobot, UnavailableError
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Work, in_seconds, race
from mjxbigym.demos.store import scripted_demos
from mjxbigym.env import Env, EnvState, make
from mjxbigym.errors import UserError
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.runtime.progress import say
from mjxbigym.sim.physics import substeps
from mjxbigym.sim.rendering import check_renderer
from mjxbigym.sim.scene import PHYSICS
from mjxbigym.sim.upstream.files import locate_models

_COMPARED_AT = 100  # environments
_RENDERED_WITH_MESHES = 8  # observations; OpenGL takes a second for each on a CPU


@dataclass(frozen=True)
class Clip:
    env: Env  # of one environment, on the native engine
    start: EnvState
    actions: np.ndarray

    @classmethod
    def of(cls, task: str, wbc: str, scene: str = "simple") -> "Clip":
        env = make(task, 1, "native", wbc, scene=scene)
        (demo,) = scripted_demos(env, 1)
        state = env.reset([demo.seed])
        first = max(len(demo) // 2 - CONTROL_HZ, 0)
        for action in demo.action[:first]:
            state = env.step(state, action[None])
        return cls(env, state, demo.action[first : first + CONTROL_HZ])

    def played_by(self, env: Env, cameras: bool = False) -> Work:
        start = jax.tree.map(lambda row: row.repeat(env.num_envs, axis=0), self.start)
        taken = [jax.numpy.tile(action, (env.num_envs, 1)) for action in self.actions]

        def play() -> float:
            state = start
            obs = None
            for action in taken:
                state = env.step(state, action)
                obs = env.observe(state) if cameras else None
            jax.block_until_ready((state, obs))
            return len(taken) * env.num_envs

        return play

    def played_serially(self, robot: SerialRobot) -> Work:
        physical = np.array(self.env.denormalize_action(self.actions))

        def play() -> float:
            robot.load(self.start)
            for action in physical:
                robot.step(action)
            return len(physical)

        return play

    def played_bare(self, robot: SerialRobot, size: int) -> Work:
        """Play it with `mujoco.batch` alone, with the controls that the controller would have chosen."""
        controls = []
        physics = jax.device_get(self.start.physics)
        robot.load(self.start)
        for action in np.array(self.env.denormalize_action(self.actions)):
            robot.step(action)
            controls.append(robot.data.ctrl.copy())
        batch = Batch(robot.model, size, joblib.cpu_count())

        def play() -> float:
            batch.qpos[:] = physics.qpos
            batch.qvel[:] = physics.qvel
            batch.mocap_pos[:] = physics.mocap_pos
            for ctrl in controls:
                batch.ctrl[:] = ctrl
                batch.step(None, substeps(robot.model))
            return len(controls) * size

        return play


def stepping(config: BenchConfig) -> Iterator[Row]:
    for task in config.tasks:
        clip = Clip.of(task, config.wbc)
        for physics in PHYSICS:
            yield from _race_stepping(config, clip, physics, f"{task}, physics={physics}")


def batches(config: BenchConfig) -> Iterator[Row]:
    """Each batch size with and without cameras, and what its reset takes. The targets are an H100's."""
    for task in config.tasks:
        clip = Clip.of(task, config.wbc)
        best = list[tuple[Row, Row]]()
        for size in config.sizes:
            env = config.env(task, size)
            works = {
                f"{env.config.engine} x {size}{how}": clip.played_by(env, bool(how)) for how in ("", " with cameras")
            }
            works[f"reset of {size}"] = partial(_reset, env)
            bare, seeing, reset = race(works, config.rounds, config.seconds)
            best.append((Row(task, "steps/s", bare), Row(task, "steps/s", seeing)))
            yield from (*best[-1], Row(task, "s", in_seconds(reset)))
        for rows, target in zip(zip(*best, strict=True), (100_000, 30_000), strict=True):
            fastest = max(rows, key=lambda row: row.figure).ours
            yield Row(f"{task}, best batch", "steps/s", fastest, at_least=None if on_cpu() else target)


def cameras(config: BenchConfig) -> Iterator[Row]:
    """Time the simple scene's cameras. On a CPU, the rate is per second of CPU time."""
    for task in config.tasks:
        env = make(task, 1, "native", config.wbc)
        size = min(_COMPARED_AT, max(config.sizes))
        row = partial(Row, f"{task}, three cameras", "observations/CPU-s" if on_cpu() else "observations/s")
        yield _race_renderers(config, env, size, "warp", row, 2, time.process_time if on_cpu() else time.perf_counter)


def upstream(config: BenchConfig) -> Iterator[Row]:
    """Stepping and rendering the real models."""
    try:
        locate_models()
        check_renderer("auto", "upstream")
    except UserError as reason:
        say(f"Leaving out the rows of scene=upstream. {reason}")
        return
    for task in config.tasks:
        clip = Clip.of(task, config.wbc, "upstream")
        work = f"{task}, scene=upstream"
        yield from _race_stepping(config, clip, "reference", work)
        size = min(_RENDERED_WITH_MESHES if on_cpu() else _COMPARED_AT, max(config.sizes))
        row = partial(Row, f"{work}, three cameras", "observations/s")
        yield _race_renderers(config, clip.env, size, "opengl", row, 10, time.perf_counter)


def _race_stepping(config: BenchConfig, clip: Clip, physics: str, work: str) -> Iterator[Row]:
    """Count steps per second of CPU time, at equal physics, so that using more cores earns nothing."""
    size = min(_COMPARED_AT, max(config.sizes))
    row = partial(Row, work, "steps/CPU-s")
    env = clip.env.replace(num_envs=size, physics=physics)
    works = {"native": clip.played_by(env)}
    try:
        works["one MjData"] = clip.played_serially(SerialRobot(env))
        works["bare mujoco.batch"] = clip.played_bare(SerialRobot(env), size)
    except UnavailableError as reason:
        (ours,) = race(works, config.rounds, config.seconds, time.process_time)
        yield row(ours, note=f"No baseline: {reason}.")
    else:
        ours, serial, bare = race(works, config.rounds, config.seconds, time.process_time)
        yield from (row(ours, serial, at_least=2.5), row(ours, bare, at_least=0.75))


def _race_renderers(
    config: BenchConfig,
    env: Env,
    size: int,
    other: str,
    row: Callable[..., Row],
    ratio: int,
    clock: Callable[[], float],
) -> Row:
    """Time the renderer of `env` against the `other`, on `size` states from all along a demonstration."""
    (demo,) = scripted_demos(env, 1)
    state = demo.at(env, np.linspace(0, len(demo), size).astype(int))
    works: dict[str, Work] = {f"renderer={env.config.renderer}": partial(_observe, env, state)}
    try:
        works[f"renderer={other}"] = partial(_observe, env.replace(renderer=other), state)
    except UserError as reason:
        return row(*race(works, config.rounds, config.seconds, clock), note=f"No baseline: {reason}")
    return row(*race(works, config.rounds, config.seconds, clock), at_least=ratio)


def _reset(env: Env) -> float:
    jax.block_until_ready(env.reset(range(env.num_envs)))
    return 1


def _observe(env: Env, state: EnvState) -> float:
    return len(jax.block_until_ready(env.observe(state)).rgb)
