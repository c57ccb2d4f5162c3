"""The paper's statistic: each run's mean over its last checkpoints, then the mean and standard error over runs."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mjxbigym.protocol import SCORED_CHECKPOINTS

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class EpisodeResult:
    """A line of `results.jsonl`."""

    task: str
    method: str
    run: str
    checkpoint: int | None  # in `budget_unit`
    episode: int
    seed: int
    success: int  # 0 or 1
    length: int  # control steps
    reward: float
    termination: str
    fell: int  # 0 or 1
    overflows: int
    fingerprint: str
    budget_unit: str | None  # what the run was charged in; none if the policy was not trained
    interactions: int  # spent by the whole run, those of its rollouts included
    updates: int


@dataclass(frozen=True)
class Score:
    """A cell of the table. Rates are fractions."""

    task: str
    method: str
    fingerprint: str
    budget_unit: str | None
    interactions: int  # the most that one of the runs spent
    updates: int
    runs: int
    episodes: int
    success_rate: float
    standard_error: float | None  # across runs, so one run has none
    peak_success_rate: float  # each run's best checkpoint, averaged; an optimistic figure, and not the paper's
    falls: int
    timeouts: int
    physics_errors: int
    departures: list[str]


def group(rows: Iterable[EpisodeResult], key: Callable[[EpisodeResult], Key]) -> dict[Key, list[EpisodeResult]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def score(rows: Sequence[EpisodeResult], departures: Mapping[str, Sequence[str]]) -> list[Score]:
    """One score for each task, method and fingerprint. `departures` is by run."""
    scores, rows = [], [row for run in group(rows, lambda row: row.run).values() for row in _of_last_checkpoints(run)]
    for (task, method, fingerprint), cell in group(rows, lambda row: (row.task, row.method, row.fingerprint)).items():
        runs = group(cell, lambda row: row.run)
        by_checkpoint = [
            [
                statistics.fmean(row.success for row in played)
                for played in group(run, lambda row: row.checkpoint).values()
            ]
            for run in runs.values()
        ]
        means = [statistics.fmean(rates) for rates in by_checkpoint]
        endings = Counter(row.termination for row in cell)
        scores.append(
            Score(
                task,
                method,
                fingerprint,
                budget_unit=cell[0].budget_unit,
                interactions=max(row.interactions for row in cell),
                updates=max(row.updates for row in cell),
                runs=len(runs),
                episodes=len(cell),
                success_rate=statistics.fmean(means),
                standard_error=statistics.stdev(means) / math.sqrt(len(means)) if len(means) > 1 else None,
                peak_success_rate=statistics.fmean(max(rates) for rates in by_checkpoint),
                falls=endings["fell"],
                timeouts=endings["timeout"],
                physics_errors=endings["physics_error"],
                departures=list(dict.fromkeys(departure for run in runs for departure in departures[run])),
            )
        )
    return scores


def _of_last_checkpoints(run: Sequence[EpisodeResult]) -> list[EpisodeResult]:
    last = sorted({row.checkpoint or 0 for row in run})[-SCORED_CHECKPOINTS:]
    return [row for row in run if (row.checkpoint or 0) in last]
