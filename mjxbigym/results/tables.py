"""The paper's table, and the one of details that goes with it."""

import csv
import statistics
from collections.abc import Sequence
from importlib import resources

from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.results.formats import Table
from mjxbigym.results.records import Entry
from mjxbigym.results.scores import Estimate, Score, group

Column = dict[str, tuple[float, str]]  # by task: the success in percent, and how it is shown

_PUBLISHED = (
    "Published columns are BiGym 2.0's own figures (arXiv 2610.07594; * marks its leaderboard of 2026-11-06). They "
    "come from upstream's renderer and human demonstrations, and are not interchangeable with the others."
)


def paper_table(scores: Sequence[Score], entries: Sequence[Entry] = (), published: bool = False) -> Table:
    """Tasks by methods. `entries` may hold mocks, which are named but not scored."""
    own = group(sorted(scores, key=lambda score: score.column), lambda score: score.column)
    columns = {label: _column(cells) for label, cells in own.items()}
    tasks = _in_order(scores)
    columns |= _published() if published else {}
    rows = [[task, *(column.get(task, (0, ""))[1] for column in columns.values())] for task in tasks]
    means = {"Mean of the nine main tasks": [*MAIN_TASKS]} if set(MAIN_TASKS) <= set(tasks) else {}
    means |= {f"Mean of these {len(tasks)} tasks": tasks} if len(tasks) > 1 and tasks != [*MAIN_TASKS] else {}
    rows += [[name, *(_mean(column, some) for column in columns.values())] for name, some in means.items()]

    notes = [
        f"{label} departs from the {cells[0].entries[0].reference}: {'; '.join(departures)}."
        for label, cells in own.items()
        if (departures := dict.fromkeys(departure for cell in cells for departure in cell.departures))
    ]
    real = {entry.run for entry in entries if entry.real_checkpoints}
    mocks = dict.fromkeys(entry.run for entry in entries if entry.run not in real)
    notes += [f"{run} is a mock or has random weights, and is left out." for run in mocks]
    title = "Success (%): the mean of the last five checkpoints, ± its standard error across runs"
    return Table(title, ["Task", *columns], rows, notes + [_PUBLISHED] * published)


def details_table(scores: Sequence[Score]) -> Table:
    tasks = _in_order(scores)
    rows = [
        [
            *(cell.task, cell.column, _budget(cell.entries), str(len(cell.entries)), str(len(cell.rows))),
            *map(_percent, (cell.success.mean, cell.best, *map(cell.share, ("fell", "timeout", "physics_error")))),
        ]
        for cell in sorted(scores, key=lambda score: (tasks.index(score.task), score.column))
    ]
    header = [
        "Task",
        "Method",
        "Budget",
        "Runs",
        "Episodes",
        "Last five",
        "Best",
        "Falls",
        "Time-outs",
        "Physics errors",
    ]
    notes = ["Best takes each run's best checkpoint of those played. It is optimistic, and is not the paper's figure."]
    for cell in scores:
        if clipped := cell.mean("clipped_share"):
            notes.append(f"{cell.column}, {cell.task}: {_percent(clipped)}% of the action values were clipped.")
        if faults := cell.rows["error_message"].drop_null().to_pylist():
            notes.append(
                f"{cell.column}, {cell.task}: the policy failed in {len(faults)} episodes. The first: {faults[0]}"
            )
    return Table("Details, with rates in percent", header, rows, notes)


def _in_order(scores: Sequence[Score]) -> list[str]:
    tasks = {score.task for score in scores}
    return [task for task in MAIN_TASKS if task in tasks] + sorted(tasks - set(MAIN_TASKS))


def _column(cells: Sequence[Score]) -> Column:
    most = max(len(cell.entries) for cell in cells)
    lacking = {cell.task: f" ({len(cell.entries)} of {most} runs)" * (len(cell.entries) < most) for cell in cells}
    return {cell.task: (100 * cell.success.mean, _estimate(cell.success) + lacking[cell.task]) for cell in cells}


def _published() -> dict[str, Column]:
    rows = list(csv.DictReader(resources.files(__package__).joinpath("published.csv").read_text("utf-8").splitlines()))
    return {
        f"{method} (published)": {r["task"]: (float(r[method].split()[0]), r[method]) for r in rows if r[method]}
        for method in list(rows[0])[1:]
    }


def _mean(column: Column, tasks: Sequence[str]) -> str:
    """Blank unless the column has every one of the tasks."""
    return f"{statistics.fmean(column[task][0] for task in tasks):.1f}" if set(tasks) <= set(column) else ""


def _percent(rate: float) -> str:
    return f"{100 * rate:.1f}"


def _estimate(estimate: Estimate) -> str:
    return " ± ".join(_percent(rate) for rate in (estimate.mean, estimate.standard_error) if rate is not None)


def _budget(entries: Sequence[Entry]) -> str:
    interactions = max(entry.interactions for entry in entries)
    updates = max(entry.updates for entry in entries)
    if entries[0].budget_unit == "updates":
        return f"{updates:,} updates" + (f" + {interactions:,} interactions" if interactions else "")
    return f"{interactions:,} interactions" if entries[0].budget_unit else "none"
