"""The CSV files beside `results.jsonl`. They are made again from it after every evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mjxbigym.files import replacing
from mjxbigym.reports import loongforge
from mjxbigym.reports.formats import as_csv
from mjxbigym.reports.ledger import Ledger
from mjxbigym.reports.records import Entry, EpisodeResult
from mjxbigym.reports.scores import Score, group, is_mock, score


def write_summaries(ledger: Ledger) -> None:
    with ledger.lock:
        entries, results = {entry.key: entry for entry in ledger.entries()}, ledger.results()
        scores = score(list(entries.values()), results)
        columns = group(scores, lambda score: score.column).values()
        checkpoints = group(results, lambda row: (row.entry_key, row.checkpoint or 0))
        _write(ledger.folder / "summary.csv", [loongforge.task_summary(cell) | _of_cell(cell) for cell in scores])
        _write(ledger.folder / "suite_summary.csv", [loongforge.suite_summary(column) for column in columns])
        _write(
            ledger.folder / "checkpoints.csv",
            [_of_checkpoint(entries[key], rows) for (key, _), rows in sorted(checkpoints.items()) if key in entries],
        )


def _of_cell(cell: Score) -> dict[str, object]:
    return {
        "task": cell.task,
        "method": cell.entries[0].method,
        "runs": len(cell.entries),
        "last_five_mean": cell.success.mean,
        "standard_error": cell.success.standard_error,
        "best_checkpoint_mean": cell.best,
        "budget_unit": cell.entries[0].budget_unit,
        "interactions": max(entry.interactions for entry in cell.entries),
        "updates": max(entry.updates for entry in cell.entries),
        "fingerprint": cell.entries[0].fingerprint,
        "departures": "; ".join(cell.departures),
    }


def _of_checkpoint(entry: Entry, rows: Sequence[EpisodeResult]) -> dict[str, object]:
    labels = ("task", "method", "run", "seed_base", "fingerprint", "budget_unit", "interactions", "updates")
    successes = sum(row.success for row in rows)
    counts = {"episodes": len(rows), "successes": successes, "success_rate": successes / len(rows)}
    own = {"checkpoint": rows[0].checkpoint, "mock": is_mock(entry)}
    return {label: getattr(entry, label) for label in labels} | own | counts


def _write(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    if not rows:
        path.unlink(missing_ok=True)
        return
    with replacing(path) as partial:
        partial.write_text(as_csv([list(rows[0]), *(list(row.values()) for row in rows)]), encoding="utf-8", newline="")
