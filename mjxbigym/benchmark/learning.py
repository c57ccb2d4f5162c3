"""The rows on updates and training steps. Replay is blank and weights are random, which does not change the work."""

import resource
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from mjxbigym.agents.products import PRECISIONS
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.counting import count_flop
from mjxbigym.benchmark.timing import Row, Series, Work, in_seconds, race
from mjxbigym.benchmark.workloads import Agents, blank_demonstrations, full_size_learner, small_learner
from mjxbigym.protocol import BUDGET
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.training.learner import Loop
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop

_H100_MS = {"cqn_as": 30, "drqv2": 10, "deas": 7}  # the targets for a training step
_SHARE_OF_PEAK = {"cqn_as": 0.8, "drqv2": 0.65, "deas": 0.65}  # and for an update, beside a large product
_PRODUCT_SIZE = 4096


def updates(config: BenchConfig, agents: Agents) -> Iterator[Row]:
    """Sampling, augmentation and the optimiser are timed, but only products and convolutions are counted."""
    env = config.env(config.tasks[0], 1)
    matrix = jnp.ones((_PRODUCT_SIZE, _PRODUCT_SIZE))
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
            gigaflop = count_flop(learner.gradient_step, loop.agent_state, replay_state, jax.random.key(0)) / 1e9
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


def _advance(loop: Loop, units_each: float) -> float:
    return units_each * loop.advance(Budget(BUDGET, "interactions"), 1 if on_cpu() else 10).budget.updates


def _peak_memory() -> float:
    if on_cpu():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    warp = sys.modules.get("warp")
    of_warp = warp.get_mempool_used_mem_high() if warp and warp.is_cuda_available() else 0
    return (jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] + of_warp) / 1e9
