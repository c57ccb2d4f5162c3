"""A run's losses, thinned out for its results, so that a report can plot them without the run."""

import contextlib
import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from mjxbigym.runs.record import RunRecord

_POINTS = 40


def loss_curves(folder: Path, record: RunRecord) -> dict[str, dict[int, float]]:
    """For each metric with "loss" in its name, give its mean over each span of the budget, by where the span ends."""
    limit = record.config["budget"][record.budget_unit]
    span = math.ceil(limit / _POINTS)
    values: defaultdict[str, defaultdict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    path = folder / "metrics.jsonl"
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError):  # a run in progress may be halfway through a line
            metrics = json.loads(line)
            end = min(span * math.ceil(metrics[record.budget_unit] / span), limit)
            for name in (name for name in metrics if "loss" in name):
                values[name][end].append(metrics[name])
    return {name: {end: float(f"{fmean(own):.4g}") for end, own in spans.items()} for name, spans in values.items()}
