"""The statistics by which LeRobot's policies normalise their inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mjxbigym.demos.datasets.reading import Arrays

_PERCENTILES = (1, 10, 50, 90, 99)
_NAMES = ("mean", "std", "min", "max", *(f"q{percent:02}" for percent in _PERCENTILES))
_NO_SPREAD, _LEAST_SPREAD = 1e-6, 0.01


def describe(columns: Arrays, histograms: Arrays, rows: int) -> dict[str, dict[str, Any]]:
    """Give statistics of `columns` [rows, width] by entry, and of images by channel from their histograms [3, 256]."""
    found = {name: _of_image(counts) for name, counts in histograms.items()}
    found |= {name: _of_numbers(column.astype(float)) for name, column in columns.items()}
    return {name: _listed(values) | {"count": [rows]} for name, values in found.items()}


def widened(stats: dict[str, Any]) -> dict[str, Any]:
    """Give some spread to the entries of a column that have none, such as a gripper's that is never used.

    LeRobot divides by the spread, so the least change in such an entry would reach a model as millions.
    """
    own = {name: np.array(stats[name]) for name in _NAMES}
    changed = {"std": np.where(own["std"] < _NO_SPREAD, _LEAST_SPREAD, own["std"])}
    for low, high in (("min", "max"), ("q01", "q99"), ("q10", "q90")):
        is_flat = own[high] - own[low] < _NO_SPREAD
        changed[low] = np.where(is_flat, own["min"] - _LEAST_SPREAD, own[low])
        changed[high] = np.where(is_flat, own["max"] + _LEAST_SPREAD, own[high])
    return stats | {name: values.tolist() for name, values in changed.items()}


def _of_numbers(x: np.ndarray) -> list[np.ndarray]:
    return [x.mean(0), x.std(0), *np.percentile(x, (0, 100, *_PERCENTILES), axis=0)]


def _of_image(counts: np.ndarray) -> list[np.ndarray]:
    """Return an image's statistics, scaled to [0, 1] and shaped (3, 1, 1)."""
    levels = np.broadcast_to(np.arange(256) / 255, counts.shape)
    mean = np.average(levels, 1, counts)
    spread = np.sqrt(np.average((levels - mean[:, None]) ** 2, 1, counts))
    ranked = np.percentile(levels, (1e-12, 100, *_PERCENTILES), axis=1, weights=counts, method="inverted_cdf")
    return [value[:, None, None] for value in (mean, spread, *ranked)]


def _listed(values: Sequence[np.ndarray]) -> dict[str, Any]:
    return {name: value.tolist() for name, value in zip(_NAMES, values, strict=True)}
