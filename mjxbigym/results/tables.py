"""The paper's table, and those of details that go with it."""

import csv
import statistics
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.results.formats import Table
from mjxbigym.results.records import Entry
from mjxbigym.results.scores import Estimate, Score, group

Column = dict[str, tuple[float, str]]  # by task: the success in percent, and how it is shown

_PUBLISHED = (
    "Published columns are BiGym 2.0's own figures (arXiv 2610.07594; * marks its leaderboard of 2026-11-06). They "
    "come from upstream's renderer and human demonstrations, and are not interchangeable with the others."
)


def in_order(scores: Sequence[Score], columns: Sequence[str] = (), tasks: Sequence[str] | None = None) -> list[Score]:
    """Sort cells by task and then by column. Unless told otherwise, that is the paper's order and then by name."""
    tasks = tasks or _tasks_of(scores)
    columns = columns or sorted({cell.name for cell in scores})
    return sorted(scores, key=lambda cell: (tasks.index(cell.task), columns.index(cell.name)))


def paper_table(
    scores: Sequence[Score],
    entries: Sequence[Entry] = (),
    published: bool = False,
    order: Sequence[str] = (),
    all_departures: bool = False,
) -> Table:
    """Tasks by methods. `entries` may hold mocks, which are named but not scored. `order` is that of the columns."""
    by_name = group(scores, lambda score: score.name)
    own = {name: by_name[name] for name in order or sorted(by_name)}
    columns = {name: _column(cells) for name, cells in own.items()}
    tasks = list(dict.fromkeys(cell.task for cell in scores))
    columns |= _published() if published else {}
    rows = [[task, *(column.get(task, (0, ""))[1] for column in columns.values())] for task in tasks]
    means = {"Mean of the nine main tasks": [*MAIN_TASKS]} if set(MAIN_TASKS) <= set(tasks) else {}
    means |= {f"Mean of these {len(tasks)} tasks": tasks} if len(tasks) > 1 and set(tasks) != set(MAIN_TASKS) else {}
    rows += [[name, *(_mean(column, some) for column in columns.values())] for name, some in means.items()]

    notes = _departure_notes(own, all_departures)
    real = {entry.run for entry in entries if entry.real_checkpoints}
    mocks = dict.fromkeys(entry.run for entry in entries if entry.run not in real)
    notes += [f"{run} is a mock or has random weights, and is left out." for run in mocks]
    title = "Success (%): the mean of the last five checkpoints, ± its standard error across runs"
    return Table(title, ["Task", *columns], rows, notes + [_PUBLISHED] * published)


def details_table(scores: Sequence[Score]) -> Table:
    rows = [
        [
            *(cell.task, cell.name, _budget(cell.entries), str(len(cell.entries)), str(len(cell.rows))),
            *map(_percent, (cell.success.mean, cell.best, *map(cell.share, ("fell", "timeout", "physics_error")))),
        ]
        for cell in scores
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
            notes.append(f"{cell.name}, {cell.task}: {_percent(clipped)}% of the action values were clipped.")
        if faults := cell.rows["error_message"].drop_null().to_pylist():
            notes.append(
                f"{cell.name}, {cell.task}: the policy failed in {len(faults)} episodes. The first: {faults[0]}"
            )
    return Table("Details, with rates in percent", header, rows, notes)


def terms_table(scores: Sequence[Score]) -> Table:
    """Say how far the episodes got: the share of them that met each term of the goal at any step."""
    rows = []
    for cell in scores:
        terms = cell.entries[0].terms
        kinds = cell.rows.group_by(["terms_met", "success"]).aggregate([([], "count_all")]).to_pylist()
        kinds = [kind for kind in kinds if len(kind["terms_met"] or "") == len(terms)]
        failures = [kind for kind in kinds if not kind["success"]]
        rows += [[cell.task, cell.name, term, _met(kinds, n), _met(failures, n)] for n, term in enumerate(terms)]
    header = ["Task", "Method", "Term of the goal", "Of all episodes", "Of the failures"]
    return Table("Episodes that ever met each term (%)", header, rows)


def _met(kinds: Sequence[Mapping[str, Any]], term: int) -> str:
    """`kinds` count the episodes that have each value of `terms_met`."""
    met = sum(kind["count_all"] for kind in kinds if kind["terms_met"][term] == "1")
    return _percent(met / sum(kind["count_all"] for kind in kinds)) if kinds else ""


def _departure_notes(columns: Mapping[str, Sequence[Score]], everything: bool) -> list[str]:
    """What all columns share is said once. So is that a preset departs, unless `everything` is asked for."""
    listed = {}
    presets: dict[str, None] = {}
    for name, cells in columns.items():
        with_preset = [entry for cell in cells for entry in cell.entries if entry.of_preset and not everything]
        presets |= dict.fromkeys(entry.provenance["training"]["config"]["preset"] for entry in with_preset)
        hidden = {text for entry in with_preset for text in entry.of_preset}
        own = dict.fromkeys(text for cell in cells for text in cell.departures if text not in hidden)
        listed[name] = [text for text in own if not (text.startswith("perturb=") and text.split()[0] in name)]
    references = {name: cells[0].entries[0].reference for name, cells in columns.items()}
    notes = [
        f"preset={preset} departs from the paper's recipe. mjxbigym report departures=all lists how."
        for preset in presets
    ]
    # The protocol is the paper's, so a departure from either is the same one.
    common = "paper" if "paper" in references.values() else "protocol"
    alike = [[text.replace("(protocol:", f"({common}:") for text in texts] for texts in listed.values()]
    shared = [text for text in alike[0] if all(text in texts for texts in alike)] if len(alike) > 1 else []
    if shared:
        notes.append(f"All columns depart from the {common}: {'; '.join(shared)}.")
    for (name, texts), plain in zip(listed.items(), alike, strict=True):
        if rest := [text for text, same in zip(texts, plain, strict=True) if same not in shared]:
            notes.append(f"{name} {'also ' * bool(shared)}departs from the {references[name]}: {'; '.join(rest)}.")
    return notes


def _tasks_of(scores: Sequence[Score]) -> list[str]:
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
    """Give the most that any run was charged, and what the weights that it started from had cost."""
    units = "updates", "interactions"
    before = {unit: max(entry.inherited.get(unit, 0) for entry in entries) for unit in units}
    own = {unit: max(getattr(entry, unit) - entry.inherited.get(unit, 0) for entry in entries) for unit in units}
    if entries[0].budget_unit != "updates":
        return "none" if entries[0].budget_unit is None else f"{own['interactions']:,} interactions" + _after(before)
    return _amounts(own) + _after(before)


def _after(before: Mapping[str, int]) -> str:
    return f", after {_amounts(before)}" * any(before.values())


def _amounts(spent: Mapping[str, int]) -> str:
    return " + ".join(f"{amount:,} {unit}" for unit, amount in spent.items() if amount)
