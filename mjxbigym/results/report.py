"""What `mjxbigym report` does. `conf/report.yaml` gives and explains the settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mjxbigym.errors import UserError, check_choice, unknown_choice
from mjxbigym.results import curves
from mjxbigym.results.comparisons import aggregate_table, differences_table
from mjxbigym.results.formats import Table, as_csv, as_latex, as_markdown
from mjxbigym.results.gathering import gather
from mjxbigym.results.page import build_page
from mjxbigym.results.scores import Score, score
from mjxbigym.results.tables import details_table, in_order, paper_table, terms_table
from mjxbigym.runtime.progress import say


@dataclass
class ReportConfig:
    scores: str
    published: bool
    merge: bool
    out: str
    tasks: list[str] | None = None
    columns: list[str] | None = None
    names: list[str] | None = None
    baseline: str | None = None
    departures: str = "brief"

    def __post_init__(self) -> None:
        check_choice("departures", self.departures, ["brief", "all"])


def report(config: ReportConfig) -> list[Table]:
    gathered = gather(Path(config.scores).expanduser())
    entries = list(gathered.entries.values())
    scores = score(entries, gathered.results, config.merge)
    if not scores:
        raise UserError(f"{config.scores} holds no episode that counts: only those of mocks, or none at all.")
    scores, columns, baseline = _selected(scores, config)
    tables = {
        "table": paper_table(scores, entries, config.published, columns, config.departures == "all"),
        "details": details_table(scores),
        "differences": differences_table(sorted(scores, key=lambda cell: columns.index(cell.name)), baseline),
        "aggregate": aggregate_table(sorted(scores, key=lambda cell: columns.index(cell.name))),
        "terms": terms_table(scores),
    }
    panels = {"curves": curves.success_panels(scores), "losses": curves.loss_panels(scores)}
    out = Path(config.out).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    for name in tables:  # an earlier report may have had more
        (out / f"{name}.tex").unlink(missing_ok=True)
        (out / f"{name}.csv").unlink(missing_ok=True)
    for name in panels:
        for suffix in curves.FORMATS:
            (out / name).with_suffix(suffix).unlink(missing_ok=True)
        if panels[name]:
            curves.plot(panels[name], columns, out / name)

    tables = {name: table for name, table in tables.items() if table.rows}
    files = {"report.md": "\n\n".join(map(as_markdown, tables.values())) + "\n"}
    for name, table in tables.items():
        files |= {f"{name}.tex": as_latex(table) + "\n", f"{name}.csv": as_csv([table.header, *table.rows])}
    figures = {"Learning curves": out / "curves.png", "Losses": out / "losses.png"}
    videos = {f"{cell.task}, {cell.name}": gathered.videos_of(cell) for cell in scores}
    files["report.html"] = build_page([*tables.values()], {h: p for h, p in figures.items() if p.exists()}, videos)
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8", newline="")
    say(f"Wrote {out / 'report.html'}, and the tables as Markdown, CSV and LaTeX beside it.")
    return list(tables.values())


def _selected(scores: list[Score], config: ReportConfig) -> tuple[list[Score], list[str], str]:
    """Return the cells that are asked for, in order and under their new names; their columns; and the baseline."""
    for task in config.tasks or []:
        check_choice("task", task, list(dict.fromkeys(cell.task for cell in scores)))
    scores = [cell for cell in scores if not config.tasks or cell.task in config.tasks]
    known = sorted({cell.name for cell in scores})
    chosen = list(dict.fromkeys(name for wanted in config.columns or known for name in _matching(wanted, known)))
    columns = config.names or chosen
    if not len(chosen) == len(columns) == len(set(columns)):
        raise UserError(f"names= takes a different name for each of these {len(chosen)} columns: {'; '.join(chosen)}.")
    renamed = dict(zip(chosen, columns, strict=True))
    baselines = columns[:1] if config.baseline is None else [config.baseline]
    if baselines[0] not in columns:
        baselines = [renamed[name] for name in _matching(baselines[0], chosen)]
    if len(baselines) > 1:
        raise UserError(f"baseline={config.baseline} fits {len(baselines)} columns: {'; '.join(baselines)}. Name one.")
    cells = [replace(cell, name=renamed[cell.name]) for cell in scores if cell.name in renamed]
    return in_order(cells, columns, config.tasks), columns, baselines[0]


def _matching(wanted: str, names: Sequence[str]) -> list[str]:
    """Find the column with this name, or else all that have it among the words of theirs."""
    if wanted in names:
        return [wanted]
    if found := [name for name in names if re.search(rf"(?<![\w.]){re.escape(wanted)}(?![\w.])", name)]:
        return found
    raise UserError(unknown_choice("column", wanted, names))
