"""The paper's statistic: each run's mean over its last checkpoints, then the mean and standard error over runs."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS, ONE_LAYOUT_TASKS, SCORED_CHECKPOINTS
from mjxbigym.results.episodes import Results
from mjxbigym.results.names import method_names
from mjxbigym.results.records import Checkpoint, Entry, EntryKey

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

# These conditions differ between tasks anyway, so they are compared only within one.
_OF_THE_TASK = ("task", "task_file", "scene", "rules", "layouts", "time_limit", "data", "trained_on", "mapping")
_ALWAYS_SHOWN = ("perturb", "variant_of")  # so that such a result never passes for the official one
_NEVER_MERGED = ("code", "acting", "data", "mapping", "episodes", "seed_base", *_ALWAYS_SHOWN)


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
    name: str  # the same, as tables and legends show it
    entries: list[Entry]  # one for each run
    run_rows: list[pa.Table]  # the episodes that count, of each run
    run_means: list[float]
    best: float  # each run's best checkpoint of all that were played, averaged; optimistic, and not the paper's figure
    curve: dict[Checkpoint, Estimate]

    @property
    def rows(self) -> pa.Table:
        return pa.concat_tables(self.run_rows)

    @property
    def success(self) -> Estimate:
        return Estimate.of(self.run_means)

    @property
    def has_one_layout(self) -> bool:
        entry = self.entries[0]
        return entry.task in ONE_LAYOUT_TASKS if entry.one_layout is None else entry.one_layout

    def success_by_seed(self) -> dict[str, dict[int, float]]:
        """Return each run's mean over its checkpoints on each evaluation seed. Runs go by their training seeds."""
        runs = {}
        for entry, rows in zip(self.entries, self.run_rows, strict=True):
            seeds, places, counts = np.unique(rows["seed"].to_numpy(), return_inverse=True, return_counts=True)
            means = np.bincount(places, rows["success"].to_numpy()) / counts
            runs[entry.run.rpartition("/")[2]] = dict(zip(seeds.tolist(), means.tolist(), strict=True))
        return runs

    def share(self, termination: str) -> float:
        return pc.mean(pc.equal(self.rows["termination"], termination)).as_py()

    def mean(self, column: str) -> float | None:
        """Over the episodes that have a value."""
        return pc.mean(self.rows[column]).as_py()

    @property
    def departures(self) -> list[str]:
        listed = (departure for entry in self.entries for departure in entry.departures + _other_seeds(entry))
        return list(dict.fromkeys(listed))


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def score(entries: Iterable[Entry], results: Results, merge: bool = False) -> list[Score]:
    """A score for each task and column. Runs with different fingerprints share a column only with `merge`."""
    real = [replace(entry, checkpoints=entry.real_checkpoints) for entry in entries]
    played = [entry for entry in real if _count(entry, results)]
    marks = _distinctions(played, merge)

    names = method_names(played)

    def suffix(entry: Entry) -> str:
        listed = _flags(entry, results) + marks[entry.key]
        return f" [{', '.join(listed)}]" if listed else ""

    cells = group(played, lambda entry: (entry.task, entry.method, suffix(entry)))
    return [_score_of(cell, method + end, names[method] + end, results) for (_, method, end), cell in cells.items()]


def _score_of(cell: Sequence[Entry], column: str, name: str, results: Results) -> Score:
    runs = list(group(cell, lambda entry: entry.run).values())  # merged, a run may be there twice, but counts once
    rates = [_rates(run, results, slice(None)) for run in runs]
    last_rates = [_rates(run, results, slice(-SCORED_CHECKPOINTS, None)) for run in runs]
    points = group((point for run in rates for point in run.items()), lambda point: point[0])
    return Score(
        cell[0].task,
        column,
        name,
        entries=[run[0] for run in runs],
        run_rows=[
            pa.concat_tables(results[e.key].rows(at, e.episodes) for e in run for at in _last(e)) for run in runs
        ],
        run_means=[statistics.fmean(run.values()) for run in last_rates],
        best=statistics.fmean(max(run.values()) for run in rates),
        curve={at: Estimate.of([rate for _, rate in points[at]]) for at in sorted(points, key=lambda at: at or 0)},
    )


def _rates(run: Sequence[Entry], results: Results, checkpoints: slice) -> dict[Checkpoint, float]:
    won, played = Counter[Checkpoint](), Counter[Checkpoint]()
    for entry in run:
        for at in entry.checkpoints[checkpoints]:
            successes = results[entry.key].successes(at, entry.episodes)
            won[at] += int(successes.sum())
            played[at] += len(successes)
    return {at: won[at] / count for at, count in played.items() if count}


def _last(entry: Entry) -> list[Checkpoint]:
    return entry.checkpoints[-SCORED_CHECKPOINTS:]


def _count(entry: Entry, results: Results) -> int:
    """The episodes that its score is made of."""
    return sum(len(results[entry.key].successes(at, entry.episodes)) for at in _last(entry))


def _flags(entry: Entry, results: Results) -> list[str]:
    """What is amiss with a run."""
    flags = [*entry.flags]
    last = _last(entry)
    if last != [None] and len(last) < SCORED_CHECKPOINTS:
        flags.append(f"{len(last)} of {SCORED_CHECKPOINTS} checkpoints")
    if (found := _count(entry, results)) < (wanted := len(last) * entry.episodes):
        flags.append(f"{found} of {wanted} episodes")
    paths = (entry.servers.get(str(at), {}).get("ckpt_path") for at in entry.checkpoints)
    if max(Counter(map(str, filter(None, paths))).values(), default=0) > 1:
        flags.append("one checkpoint under several labels")
    return flags


def _distinctions(entries: Sequence[Entry], merge: bool) -> dict[EntryKey, list[str]]:
    """For each entry, the conditions in which it differs from some other of its method."""

    def conditions(entry: Entry) -> dict[str, object]:
        every = entry.conditions | {"episodes": entry.episodes, "seed_base": entry.seed_base}
        return {key: value for key, value in every.items() if key in _NEVER_MERGED or not merge}

    def scope(entry: Entry, key: str) -> tuple[str, ...]:
        return (key, entry.method, entry.task) if key in _OF_THE_TASK else (key, entry.method)

    own = {entry.key: conditions(entry) for entry in entries}
    keys = {key for known in own.values() for key in known}
    values = defaultdict(set)
    for entry in entries:
        for key in own[entry.key] if merge else keys:  # only merging lets an unrecorded condition pass for any
            values[scope(entry, key)].add(str(own[entry.key].get(key)))

    def is_shown(entry: Entry, key: str) -> bool:
        return key in _ALWAYS_SHOWN or len(values[scope(entry, key)]) > 1

    return {e.key: [f"{key}={value}" for key, value in own[e.key].items() if is_shown(e, key)] for e in entries}


def _other_seeds(entry: Entry) -> list[str]:
    official = {"episodes": EVALUATION_EPISODES, "seed_base": EVALUATION_SEEDS.start}
    changed = {key: value for key, value in official.items() if getattr(entry, key) != value}
    return [f"{key}={getattr(entry, key)} ({entry.reference}: {value})" for key, value in changed.items()]
