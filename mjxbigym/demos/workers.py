"""Playing a task's demonstrator on all the CPU's cores. Its script is Python, so that takes processes."""

import pickle
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed

import joblib
from joblib.externals.loky import ProcessPoolExecutor

from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.rollout.host_loop import play
from mjxbigym.runtime.hardware import run_on_host

BATCH = 4  # environments; it is fixed so that no episode depends on the number of cores or of seeds
_WORKER_VARIABLES = {"JAX_PLATFORMS": "cpu", "LOKY_MAX_CPU_COUNT": "1"}  # no GPU, and one thread of physics
_IDLE_SECONDS = 30  # after which a worker leaves, even if its parent was killed

_worker_env: Env


def demonstrate(env: Env, seeds: Sequence[int]) -> Iterator[Episode]:
    """An episode for each seed, in any order. `env` has `BATCH` environments on the native engine."""
    batches = [seeds[first : first + BATCH] for first in range(0, len(seeds), BATCH)]
    workers = min(joblib.cpu_count(), len(batches))
    if workers == 1 or (settings := _pickled_settings(env)) is None:
        for batch in batches:
            yield from run_on_host(_play, env, batch)
        return
    pool = ProcessPoolExecutor(
        workers, timeout=_IDLE_SECONDS, initializer=_start_worker, initargs=(settings,), env=_WORKER_VARIABLES
    )
    try:
        for finished in as_completed([pool.submit(_play_in_worker, batch) for batch in batches]):
            yield from finished.result()
    finally:
        pool.shutdown(kill_workers=True)


def _pickled_settings(env: Env) -> bytes | None:
    """Return None for a user's task that holds something which cannot leave this process, such as an open file."""
    try:
        return pickle.dumps(env)
    except (pickle.PicklingError, TypeError):
        return None


def _start_worker(settings: bytes) -> None:
    global _worker_env
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    _worker_env = pickle.loads(settings)


def _play_in_worker(seeds: Sequence[int]) -> list[Episode]:
    return _play(_worker_env, seeds)


def _play(env: Env, seeds: Sequence[int]) -> list[Episode]:
    return list(play(env, ScriptedPolicy(env), seeds))
