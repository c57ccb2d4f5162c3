"""The rows on whole commands, each in a process of its own with an empty cache."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.errors import UserError

Launch = Callable[..., subprocess.Popen[bytes]]

_RUN = ("train", "task=drawer_top_close", "preset=quick")


def start_up(config: BenchConfig) -> Iterator[Row]:
    """Time a run up to its first update. The first start also makes the demonstrations."""
    seconds: dict[str, list[float]] = {"second": [], "first": []}
    for _ in range(config.rounds):
        with workshop(_settings(config)) as (folder, launch):
            for start in ("first", "second"):
                began = time.perf_counter()
                job = launch(*_RUN, "budget.interactions=20", f"out={start}")
                while not any(path.stat().st_size for path in folder.glob(f"{start}/*/*/*/*/metrics.jsonl")):
                    if job.poll() is not None:
                        fail(folder)
                    time.sleep(0.05)
                seconds[start].append(time.perf_counter() - began)
                job.kill()
                job.wait()
    second, first = (Series(f"{start} start", samples) for start, samples in seconds.items())
    yield Row("start-up of a quick CQN-AS run", "s", second, first, at_most=1 / 3)


def growth(config: BenchConfig) -> Iterator[Row]:
    """Ten times the work must take no more than ten times the time and the memory."""
    scoring = ("evaluate", "policy=idle", "task=drawer_top_close", "video=false")
    pairs = {
        "environments": {n: (*scoring, f"episodes={n}", f"num_envs={n}") for n in (10, 100)},
        "interactions": {n: (*_RUN, "agent=drqv2", "demos.count=2", f"budget.interactions={n}") for n in (200, 2000)},
    }
    with workshop(_settings(config)) as (folder, launch):
        for name, commands in pairs.items():
            costs = []
            for size, command in commands.items():
                began = time.perf_counter()
                gigabytes = peak_gigabytes(job := launch(*command, f"out={name}{size}"))
                if job.returncode:
                    fail(folder)
                costs.append([Series(f"{size} {name}", [cost]) for cost in (time.perf_counter() - began, gigabytes)])
            for unit, small, large in zip(("s", "GB"), *costs, strict=True):
                yield Row(f"ten times the {name}", unit, large, small, at_most=10, is_check=True)


def sharing(config: BenchConfig) -> Iterator[Row]:
    """Two jobs start together on one device, and on one empty cache."""
    tiny = (*_RUN, "agent=deas", "demos.count=1", "budget.updates=5", f"platform={config.platform}")
    with workshop(_settings(config)) as (_, launch):
        finished = sum(job.wait() == 0 for job in [launch(*tiny, f"seed={seed}") for seed in (1, 2)])
    yield Row("two jobs started together", "jobs", Series("finished", [finished]), at_least=2, is_check=True)


def peak_gigabytes(job: subprocess.Popen[bytes]) -> float:
    """Watches `job` until it ends. The kernel's own figure for a child starts from the peak of its parent."""
    process = psutil.Process(job.pid)
    peak = 0
    while job.poll() is None:
        time.sleep(0.02)
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
    return peak / 1e9


@contextlib.contextmanager
def workshop(settings: Sequence[str]) -> Iterator[tuple[Path, Launch]]:
    """An empty folder, and a way to start commands in it. Each is given these `settings` too."""
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("wb") as log, contextlib.ExitStack() as jobs:
        variables = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}

        def launch(*arguments: str) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", "mjxbigym", *arguments, *settings]
            job = subprocess.Popen(command, cwd=name, env=variables | {"MJXBIGYM_CACHE": name}, stdout=log, stderr=log)
            jobs.callback(job.kill)
            return job

        yield Path(name), launch


def fail(folder: Path) -> None:
    raise UserError(f"A command that was being timed failed: {(folder / 'log').read_text().splitlines()[-1:]}")


def _settings(config: BenchConfig) -> list[str]:
    return ["wbc=builtin", f"engine={config.engine}"]
