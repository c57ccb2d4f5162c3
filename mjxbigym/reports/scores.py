"""The paper's statistic: each run's mean over its last checkpoints, then the mean and standard error over runs."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS, SCORED_CHECKPOINTS
from mjxbigym.reports.records import Checkpoint, Entry, EpisodeResult

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

_OF_THE_TASK = ("task", "task_file", "scene", "time_limit")  # parts of a fingerprint that differ between tasks anyway


@dataclass(frozen=True)
class Estimate:
    mean: float
    standard_error: float | None  # across runs, so one run has none

    @classmethod
    def of(cls, runs: Sequence[float]) -> "Estimate":
        return cls(statistics.fmean(runs), statistics.stdev(runs) / math.sqrt(len(runs)) if len(runs) > 1 else None)


@dataclass(frozen=True)
class Score:
    """A cell of the table. Rates are fractions."""

    task: str
    column: str  # the method, and whatever keeps these runs apart from its others
    entries: list[Entry]  # one for each run
    rows: list[EpisodeResult]  # those that count
    success: Estimate
    best: float  # each run's best checkpoint of all that were played, averaged; optimistic, and not the paper's figure
    curve: dict[Checkpoint, Estimate]

    def share(self, termination: str) -> float:
        return statistics.fmean(row.termination == termination for row in self.rows)

    @property
    def departures(self) -> list[str]:
        listed = (departure for entry in self.entries for departure in entry.departures + _other_seeds(entry))
        return list(dict.fromkeys(listed))


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def is_mock(entry: Entry) -> bool:
    """Its server says that it has no trained model."""
    return any(
        said.get("mock") or said.get("random_init") or str(said.get("ckpt_path")).startswith("mock://")
        for said in entry.servers.values()
    )


def score(entries: Sequence[Entry], results: Iterable[EpisodeResult], merge: bool = False) -> list[Score]:
    """A score for each task and column. Runs with different fingerprints share a column only with `merge`."""
    on_record = group(results, lambda row: row.entry_key)
    played = {entry.key: _by_checkpoint(entry, on_record[entry.key]) for entry in entries}
    entries = [entry for entry in entries if _counted(entry, played[entry.key]) and not is_mock(entry)]
    methods = group(entries, lambda entry: entry.method)

    def column(entry: Entry) -> str:
        marks = _flags(entry, played[entry.key]) + _distinctions(entry, methods[entry.method], merge)
        return f"{entry.method} [{', '.join(marks)}]" if marks else entry.method

    scores = []
    for (task, label), cell in group(entries, lambda entry: (entry.task, column(entry))).items():
        runs = list(group(cell, lambda entry: entry.run).values())  # merged, a run may be there twice, but counts once
        rates = [_rates([row for e in run for rows in played[e.key].values() for row in rows]) for run in runs]
        counted = [[row for entry in run for row in _counted(entry, played[entry.key])] for run in runs]
        points = group((point for run in rates for point in run.items()), lambda point: point[0])
        scores.append(
            Score(
                task,
                label,
                entries=[run[0] for run in runs],
                rows=[row for rows in counted for row in rows],
                success=Estimate.of([statistics.fmean(_rates(rows).values()) for rows in counted]),
                best=statistics.fmean(max(run.values()) for run in rates),
                curve={
                    at: Estimate.of([rate for _, rate in points[at]]) for at in sorted(points, key=lambda c: c or 0)
                },
            )
        )
    return scores


def _by_checkpoint(entry: Entry, rows: Sequence[EpisodeResult]) -> dict[Checkpoint, list[EpisodeResult]]:
    played = group((row for row in rows if row.episode < entry.episodes), lambda row: row.checkpoint)
    return {checkpoint: played[checkpoint] for checkpoint in entry.checkpoints}


def _counted(entry: Entry, played: dict[Checkpoint, list[EpisodeResult]]) -> list[EpisodeResult]:
    return [row for checkpoint in entry.checkpoints[-SCORED_CHECKPOINTS:] for row in played[checkpoint]]


def _rates(rows: Sequence[EpisodeResult]) -> dict[Checkpoint, float]:
    by_checkpoint = group(rows, lambda row: row.checkpoint)
    return {at: statistics.fmean(row.success for row in played) for at, played in by_checkpoint.items()}


def _flags(entry: Entry, played: dict[Checkpoint, list[EpisodeResult]]) -> list[str]:
    """What is amiss with a run."""
    flags, last = [*entry.flags], entry.checkpoints[-SCORED_CHECKPOINTS:]
    if last != [None] and len(last) < SCORED_CHECKPOINTS:
        flags.append(f"{len(last)} of {SCORED_CHECKPOINTS} checkpoints")
    if (found := len(_counted(entry, played))) < (wanted := len(last) * entry.episodes):
        flags.append(f"{found} of {wanted} episodes")
    served = Counter(str(said["ckpt_path"]) for said in entry.servers.values() if said.get("ckpt_path"))
    if max(served.values(), default=0) > 1:
        flags.append("one checkpoint under several labels")
    return flags


def _distinctions(entry: Entry, of_method: Sequence[Entry], merge: bool) -> list[str]:
    """The conditions in which it differs from some other entry of its method."""

    def conditions(entry: Entry) -> dict[str, object]:
        return ({} if merge else entry.conditions) | {"episodes": entry.episodes, "seed_base": entry.seed_base}

    own, differing = conditions(entry), set()
    for other in of_method:
        comparable = (key for key in own if other.task == entry.task or key not in _OF_THE_TASK)
        theirs = conditions(other)
        differing |= {key for key in comparable if theirs.get(key) != own[key]}
    return [f"{key}={value}" for key, value in own.items() if key in differing]


def _other_seeds(entry: Entry) -> list[str]:
    official = {"episodes": EVALUATION_EPISODES, "seed_base": EVALUATION_SEEDS.start}
    return [f"{key}={getattr(entry, key)} (paper: {to})" for key, to in official.items() if getattr(entry, key) != to]
