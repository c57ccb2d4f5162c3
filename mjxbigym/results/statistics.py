"""Paired differences and the interquartile mean, with percentile bootstrap intervals.

The tests hold them to `scipy.stats`, which is not used here because importing it adds a second to a report.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mjxbigym.results.scores import Score

CONFIDENCE = 0.95
_BATCHES = (1111,) * 9  # of resamples, which come to the 9,999 that SciPy draws


@dataclass(frozen=True)
class Bootstrapped:
    value: float
    resampled: np.ndarray | None  # its bootstrap distribution; a single trial has none

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.resampled is None:
            return None
        low, high = np.quantile(self.resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return float(low), float(high)


@dataclass(frozen=True)
class Difference(Bootstrapped):
    layouts: int  # that both sides have played


def paired_difference(cell: Score, baseline: Score) -> Difference | None:
    """Return how much more often `cell` succeeds than `baseline`, on the evaluation seeds that they share.

    Layouts are resampled in pairs, and so are runs if both sides have the same training seeds. If the task has only
    one layout, each run is one trial.
    """
    sides = [side.success_by_seed() for side in (cell, baseline)]
    seeds = sorted(set.intersection(*(set(by_seed) for side in sides for by_seed in side.values())))
    if not seeds:
        return None
    ours, theirs = (np.array([[side[run][seed] for seed in seeds] for run in sorted(side)]) for side in sides)
    if cell.has_one_layout and baseline.has_one_layout:
        ours, theirs = ours.mean(1, keepdims=True), theirs.mean(1, keepdims=True)
    terms = [ours - theirs] if sides[0].keys() == sides[1].keys() else [ours, -theirs]

    def statistic(layouts: np.ndarray, *runs: np.ndarray) -> np.ndarray:
        by_layout = sum(_shares(chosen) @ term for chosen, term in zip(runs, terms, strict=True))
        return (by_layout * _shares(layouts)).sum(-1)

    found = _bootstrap(statistic, [ours.shape[1], *map(len, terms)], cell.task)
    return Difference(found.value, found.resampled, ours.shape[1])


def mean_difference(differences: Sequence[Bootstrapped]) -> Bootstrapped:
    """Average over tasks, which were resampled independently. A task that is a single trial leaves no interval."""
    each = [difference.resampled for difference in differences if difference.resampled is not None]
    value = float(np.mean([difference.value for difference in differences]))
    return Bootstrapped(value, np.mean(each, axis=0) if len(each) == len(differences) else None)


def interquartile_mean(cells: Sequence[Score]) -> Bootstrapped:
    """Average the middle half of all the runs' scores on all these tasks. Runs are resampled within each task."""
    scores = [np.array(cell.run_means) for cell in cells]
    runs = math.lcm(*map(len, scores))  # so that every task weighs the same

    def statistic(*chosen: np.ndarray) -> np.ndarray:
        parts = [own[rows].repeat(runs // len(own), axis=-1) for own, rows in zip(scores, chosen, strict=True)]
        quarter = runs * len(scores) // 4
        return np.sort(np.concatenate(parts, axis=-1))[..., quarter : runs * len(scores) - quarter].mean(-1)

    if min(map(len, scores)) == 1:
        return Bootstrapped(float(statistic(*(np.arange(len(own)) for own in scores))), None)
    return _bootstrap(statistic, [len(own) for own in scores], "across tasks")


def _bootstrap(statistic: Callable[..., np.ndarray], sizes: Sequence[int], name: str) -> Bootstrapped:
    """`statistic` takes the indices chosen from samples of these `sizes`. `name` seeds the draws."""
    value = float(statistic(*map(np.arange, sizes)))
    if max(sizes) == 1:
        return Bootstrapped(value, None)
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    batches = [statistic(*(rng.integers(size, size=(count, size)) for size in sizes)) for count in _BATCHES]
    return Bootstrapped(value, np.concatenate(batches))


def _shares(chosen: np.ndarray) -> np.ndarray:
    """Turn resampled indices [..., n] into the share of the draws that each of the n has."""
    count = chosen.shape[-1]
    rows = chosen.reshape(-1, count)
    flat = rows + count * np.arange(len(rows))[:, None]
    return np.bincount(flat.ravel(), minlength=rows.size).reshape(chosen.shape) / count
