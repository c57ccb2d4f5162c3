"""The rows that hold an accelerator to what the CPU computes."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.simulation import Clip
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.env import make
from mjxbigym.sim.engines import choose_physics

_STEPS = 5


def agreement(config: BenchConfig) -> Iterator[Row]:
    """With products at their coarsest by default, which the controller, the physics and the cameras must ignore."""
    task = config.tasks[0]
    cpu = jax.devices("cpu")[0]
    start = jax.device_get((clip := Clip.of(task, config.wbc)).start)

    def outputs(engine: str) -> tuple[jax.Array, ...]:
        env = make(task, 1, engine, config.wbc, choose_physics("auto", config.engine))
        state = start
        for action in clip.actions[:_STEPS]:
            state = env.step(state, action[None])
        return jax.jit(env.wbc.networks.walk.__call__)(start.controller.history), state.qpos, env.observe(start).rgb

    with jax.default_device(cpu):
        controller, qpos, rgb = map(np.asarray, outputs("native"))
    with jax.default_matmul_precision("bfloat16"):
        found = outputs(config.engine)
    check = partial(Row, is_check=True)
    platform = next(iter(found[2].devices())).platform

    def against_cpu(error: float) -> Series:
        return Series(f"{platform} against cpu", [float(error)])

    yield check("controller's largest error", "", against_cpu(abs(controller - found[0]).max()), at_most=1e-4)
    yield check(
        f"largest error after {_STEPS} steps", "m or rad", against_cpu(abs(qpos - found[1]).max()), at_most=1e-2
    )
    differing = np.mean(abs(rgb.astype(int) - np.asarray(found[2])) > 1)
    yield check("pixels off by over one level", "share", against_cpu(differing), at_most=1e-3)
