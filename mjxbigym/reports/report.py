"""What `mjxbigym report` does. `conf/report.yaml` gives and explains the settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mjxbigym.errors import UserError
from mjxbigym.progress import say
from mjxbigym.reports.curves import draw_curves
from mjxbigym.reports.formats import Table, as_csv, as_latex, as_markdown
from mjxbigym.reports.ledger import DESCRIPTION, Ledger
from mjxbigym.reports.page import build_page
from mjxbigym.reports.records import Entry, EntryKey, EpisodeResult
from mjxbigym.reports.scores import Score, group, score
from mjxbigym.reports.tables import details_table, paper_table


@dataclass
class ReportConfig:
    scores: str
    published: bool
    merge: bool
    out: str


def report(config: ReportConfig) -> list[Table]:
    entries, results, homes = _gather(Path(config.scores).expanduser())
    scores, out = score(entries, results, config.merge), Path(config.out).expanduser()
    if not scores:
        raise UserError(f"{config.scores} holds no episode that counts: only those of mocks, or none at all.")
    tables = {"table": paper_table(scores, entries, config.published), "details": details_table(scores)}
    files = {"report.md": "\n\n".join(map(as_markdown, tables.values())) + "\n"}
    for name, table in tables.items():
        files |= {f"{name}.tex": as_latex(table) + "\n", f"{name}.csv": as_csv([table.header, *table.rows])}

    out.mkdir(parents=True, exist_ok=True)
    (curves := out / "curves.png").unlink(missing_ok=True)
    drawn = draw_curves(scores, curves)
    files["report.html"] = build_page([*tables.values()], curves if drawn else None, list(_videos(scores, homes)))
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8", newline="")
    say(f"Wrote {out / 'report.html'}, and the tables as Markdown, CSV and LaTeX beside it.")
    return list(tables.values())


def _gather(root: Path) -> tuple[list[Entry], list[EpisodeResult], dict[EntryKey, Path]]:
    """From every evaluation at or below `root`. Where two hold the same run, the fuller one is taken."""
    found: dict[EntryKey, tuple[Entry, list[EpisodeResult], Path]] = {}
    for ledger in (Ledger(path.parent) for path in sorted(root.rglob(DESCRIPTION))):
        if ledger.folder.parent.name == "previous":  # where format 1 put superseded results
            continue
        results = group(ledger.results(), lambda row: row.entry_key)
        for entry in ledger.entries():
            other, rows, home = found.setdefault(entry.key, (entry, results[entry.key], ledger.folder))
            if other.identity != entry.identity:
                raise UserError(
                    f"{home} and {ledger.folder} hold different policies under the name {entry.run}. "
                    "Point scores= at one of the two."
                )
            if len(results[entry.key]) > len(rows):
                found[entry.key] = entry, results[entry.key], ledger.folder
    if not found:
        raise UserError(f"There are no results in {root}. Run evaluate first, or point scores= at its out= folder.")
    rows = [row for _, rows, _ in found.values() for row in rows]
    return [entry for entry, _, _ in found.values()], rows, {key: home for key, (_, _, home) in found.items()}


def _videos(scores: Sequence[Score], homes: dict[EntryKey, Path]) -> Iterator[tuple[str, Path]]:
    """One for each cell. A result names its video, but cannot make the page take in a file from elsewhere."""
    for cell in scores:
        for row in sorted(cell.rows, key=lambda row: (row.run, -(row.checkpoint or 0), row.seed)):
            if row.replay_path is not None:
                home = homes[row.entry_key].resolve()
                if (path := (home / row.replay_path).resolve()).is_relative_to(home) and path.is_file():
                    yield f"{cell.task}, {cell.column}, seed {row.seed}: {row.termination}", path
                    break
