"""The first states of a run's episodes, warmed up ahead of need."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mjxbigym.env import Env
from mjxbigym.hardware import run_on_host
from mjxbigym.protocol import EVALUATION_SEEDS
from mjxbigym.rollout import warmed_up
from mjxbigym.state import EnvState

Start = tuple[int, EnvState]  # a seed, and its state as one row on the host
_LEAST_HOST_BATCH = 4


def training_starts(env: Env, seed: int, skipped: int) -> Iterator[Start]:
    """The run's endless stream of starts, less the first `skipped`. It always warms up in the same batches."""
    size = max(env.num_envs, _LEAST_HOST_BATCH) if env.engine.on_host else env.num_envs
    rng = np.random.default_rng(seed)
    seeds = (int(rng.integers(EVALUATION_SEEDS.stop, 2**32)) for _ in itertools.count())
    starts = warmed_up(env, itertools.islice(seeds, skipped - skipped % size, None), size)
    return itertools.islice(_ahead(starts, size) if env.engine.on_host else starts, skipped % size, None)


def _ahead(starts: Iterator[Start], size: int) -> Iterator[Start]:
    """While the last start of a batch is in use, a thread warms up the next batch on the host."""
    worker = ThreadPoolExecutor(1, "warm-up")

    def take_batch() -> list[Start]:
        return list(itertools.islice(starts, size))

    batch = run_on_host(take_batch)
    while True:
        yield from batch[:-1]
        coming = worker.submit(run_on_host, take_batch)
        yield batch[-1]
        batch = coming.result()
