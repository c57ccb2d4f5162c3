"""The rows on a large folder of results: reporting on it, and scoring into it. Its episodes are made up."""

import itertools
import resource
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mjxbigym.benchmark.commands import fail, peak_gigabytes, workshop
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.protocol import BUDGET, EVALUATION_EPISODES, EVALUATION_SEEDS, MAIN_TASKS
from mjxbigym.results.records import Entry, EpisodeResult
from mjxbigym.results.store import RESULTS, ResultStore, as_line
from mjxbigym.runs.budget import Budget

_AGENTS = ("act", "diffusion", "cqn_as", "drqv2", "deas")
_TARGETS = {3: (4, 0.5), 30: (40, 1.5)}  # by the number of training seeds: CPU-seconds, and GB
_ANY_CHECKPOINT = 987_654_321_987
_ONE_EPISODE = ("evaluate", "policy=idle", "task=drawer_top_close", "episodes=1", "video=false", "wbc=builtin")


def results(config: BenchConfig) -> Iterator[Row]:
    with workshop(()) as (folder, launch):

        def cost(*command: str) -> tuple[float, float]:
            return _cost(launch(*command), folder)

        cost(*_ONE_EPISODE, "out=compiling")
        entry = next(iter(ResultStore(folder / "compiling").entries().values()))
        for seeds, (most_seconds, most_gigabytes) in _TARGETS.items():
            lines = _write_grid(folder / "scores", entry, seeds)
            size = f"{lines:,} episodes, {(folder / 'scores' / RESULTS).stat().st_size / 1e6:,.0f} MB"
            seconds, gigabytes = zip(*(cost("report") for _ in range(config.rounds)), strict=True)
            yield Row(f"report on {size}", "CPU-s", Series("mjxbigym", [*seconds]), at_most=most_seconds)
            yield Row(f"report on {size}", "GB", Series("mjxbigym", [*gigabytes]), at_most=most_gigabytes)
            if seeds == min(_TARGETS):
                extra = [
                    cost(*_ONE_EPISODE, f"seed_base={seed}")[0]
                    - cost(*_ONE_EPISODE, f"seed_base={seed}", f"out=empty{seed}")[0]
                    for seed in range(config.rounds)
                ]
                yield Row(f"scoring into {size}", "CPU-s", Series("more than into an empty folder", extra), at_most=3)
            shutil.rmtree(folder / "scores")


def _cost(job: subprocess.Popen[bytes], folder: Path) -> tuple[float, float]:
    """CPU-seconds, and gigabytes at the peak."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    gigabytes = peak_gigabytes(job)
    if job.returncode:
        fail(folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, gigabytes


def _write_grid(folder: Path, example: Entry, seeds: int) -> int:
    """The paper's grid with every checkpoint, as an evaluation would write it. Returns the number of lines."""
    checkpoints = list(Budget(BUDGET, "interactions").checkpoints)
    spent = {"budget_unit": "interactions", "interactions": BUDGET, "updates": BUDGET}
    whole = replace(example, checkpoints=[*checkpoints], episodes=EVALUATION_EPISODES, **spent)  # type: ignore[arg-type]
    entries = [
        replace(whole, task=task, method=f"{agent} (paper-000000)", run=f"{agent}/{task}/paper-000000/seed_{seed}")
        for agent, task, seed in itertools.product(_AGENTS, MAIN_TASKS, range(seeds))
    ]
    ResultStore(folder).enter(entries)
    rng = np.random.default_rng(0)
    with (folder / RESULTS).open("wb") as file:
        for entry in entries:
            # Making each line afresh would take longer than all that is timed.
            lines = {won: [_line(entry, seed, won) for seed in range(entry.episodes)] for won in (False, True)}
            for checkpoint in checkpoints:
                wins = (rng.random(entry.episodes) < checkpoint / BUDGET).tolist()
                chosen = b"".join(lines[won][episode] for episode, won in enumerate(wins))
                file.write(chosen.replace(b"%d" % _ANY_CHECKPOINT, b"%d" % checkpoint))
    return len(entries) * len(checkpoints) * EVALUATION_EPISODES


def _line(entry: Entry, episode: int, won: bool) -> bytes:
    result = EpisodeResult(
        task=entry.task,
        method=entry.method,
        run=entry.run,
        checkpoint=_ANY_CHECKPOINT,
        episode=episode,
        seed=EVALUATION_SEEDS[episode],
        success=int(won),
        length=300 if won else 900,
        reward=float(won),
        termination="success" if won else "timeout",
        fell=0,
        overflows=0,
        fingerprint=entry.fingerprint,
    )
    return as_line(entry, result)
