"""The tables that compare columns: paired differences on each task, and the interquartile mean across tasks."""

import statistics
from collections.abc import Sequence

from mjxbigym.results.formats import Table
from mjxbigym.results.scores import Score, group
from mjxbigym.results.statistics import (
    CONFIDENCE,
    Bootstrapped,
    interquartile_mean,
    mean_difference,
    paired_difference,
)

_INTERVAL = f"{CONFIDENCE:.0%} interval"
_PAIRING = (
    "Intervals are percentile bootstraps. They resample the layouts in pairs, and the runs too, in pairs where both "
    "sides have the same training seeds. A task with one layout is one trial for each run. With one run a side, an "
    "interval says nothing about training again, and with a few it is too narrow."
)


def differences_table(scores: Sequence[Score], baseline: str) -> Table:
    """Compare every other column with the one named `baseline`. `scores` are in the order of the rows."""
    base = {cell.task: cell for cell in scores if cell.name == baseline}
    rows = []
    for name, cells in group((cell for cell in scores if cell.name != baseline), lambda cell: cell.name).items():
        differences = []
        for cell in cells:
            if cell.task in base and (found := paired_difference(cell, base[cell.task])):
                runs = f"{len(cell.entries)} and {len(base[cell.task].entries)}"
                rows.append([name, cell.task, *_shown(found, "+"), runs, str(found.layouts)])
                differences.append(found)
        if len(differences) > 1:
            rows.append(
                [name, f"Mean of these {len(differences)} tasks", *_shown(mean_difference(differences), "+"), "", ""]
            )
    header = ["Method", "Task", "Difference", _INTERVAL, "Runs", "Layouts"]
    return Table(f"Points of success above {baseline}, on the same layouts", header, rows, [_PAIRING])


def aggregate_table(scores: Sequence[Score]) -> Table:
    """It has the columns that have every task."""
    tasks = {cell.task for cell in scores}
    rows = [
        [name, f"{100 * statistics.fmean(cell.success.mean for cell in cells):.1f}", *_shown(interquartile_mean(cells))]
        for name, cells in group(scores, lambda cell: cell.name).items()
        if len(cells) == len(tasks) > 1
    ]
    note = (
        "The interquartile mean averages the middle half of all runs' scores. Its interval resamples each task's runs."
    )
    header = ["Method", "Mean", "Interquartile mean", _INTERVAL]
    return Table(f"Success (%) across these {len(tasks)} tasks", header, rows, [note])


def _shown(found: Bootstrapped, sign: str = "") -> tuple[str, str]:
    def points(rate: float) -> str:
        return f"{100 * rate:{sign}z.1f}"

    return points(found.value), f"({', '.join(map(points, found.interval))})" if found.interval else "too few trials"
