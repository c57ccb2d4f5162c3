"""The CSV files beside `results.jsonl`. They are made again from it after every evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mjxbigym.results import loongforge
from mjxbigym.results.formats import as_csv
from mjxbigym.results.records import Checkpoint, Entry, is_mock
from mjxbigym.results.scores import Score, group, score
from mjxbigym.results.store import ResultStore
from mjxbigym.runtime.files import replacing


def write_summaries(store: ResultStore) -> None:
    store.results()  # most of the reading, before others have to wait
    with store.locked():
        entries = store.entries()
        results = store.results()
        scores = score(entries.values(), results)
        columns = group(scores, lambda score: score.column).values()
        _write(store.folder / "summary.csv", [loongforge.task_summary(cell) | _of_cell(cell) for cell in scores])
        _write(store.folder / "suite_summary.csv", [loongforge.suite_summary(column) for column in columns])
        checkpoints = [(key, at) for key in sorted(entries) for at in results[key].checkpoints()]
        _write(
            store.folder / "checkpoints.csv",
            [_of_checkpoint(entries[key], at, results[key].successes(at)) for key, at in checkpoints],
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
        "name": cell.name,
    }


def _of_checkpoint(entry: Entry, checkpoint: Checkpoint, outcomes: np.ndarray) -> dict[str, object]:
    labels = ("task", "method", "run", "seed_base", "fingerprint", "budget_unit", "interactions", "updates")
    successes = int(outcomes.sum())
    counts = {"episodes": len(outcomes), "successes": successes, "success_rate": successes / len(outcomes)}
    own = {"checkpoint": checkpoint, "mock": is_mock(entry.servers.get(str(checkpoint), {}))}
    return {label: getattr(entry, label) for label in labels} | own | counts


def _write(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    if not rows:
        path.unlink(missing_ok=True)
        return
    with replacing(path) as partial:
        partial.write_text(as_csv([list(rows[0]), *(list(row.values()) for row in rows)]), encoding="utf-8", newline="")
