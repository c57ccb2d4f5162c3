"""The files of an evaluation."""

import csv
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from mjxbigym.files import replacing
from mjxbigym.reports.scores import EpisodeResult, Score

FORMAT_VERSION = 1
DESCRIPTION, EPISODES, VIDEOS = "evaluation.json", "results.jsonl", "videos"
BY_CHECKPOINT, BY_METHOD = "summary.csv", "suite_summary.csv"


def set_aside(out: Path) -> Path | None:
    """Move an earlier evaluation out of the way, so that none is overwritten. Returns where it went."""
    earlier = [out / name for name in (DESCRIPTION, EPISODES, BY_CHECKPOINT, BY_METHOD) if (out / name).exists()]
    if not earlier:
        return None
    archive = next(folder for n in itertools.count(1) if not (folder := out / "previous" / str(n)).exists())
    archive.mkdir(parents=True)
    for path in [*earlier, *out.glob(VIDEOS)]:
        path.rename(archive / path.name)
    return archive


def write_summaries(rows: Sequence[EpisodeResult], scores: Sequence[Score], out: Path) -> None:
    labels = ("task", "method", "run", "checkpoint", "budget_unit", "interactions", "updates", "fingerprint")
    by_checkpoint = []
    for values, grouped in itertools.groupby(rows, lambda row: [getattr(row, label) for label in labels]):
        successes = [row.success for row in grouped]
        counts = {
            "episodes": len(successes),
            "successes": sum(successes),
            "success_rate": sum(successes) / len(successes),
        }
        by_checkpoint.append(dict(zip(labels, values, strict=True)) | counts)
    _write_csv(out / BY_CHECKPOINT, by_checkpoint)
    _write_csv(out / BY_METHOD, [asdict(score) | {"departures": "; ".join(score.departures)} for score in scores])


def _write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({column: _inert(value) for column, value in row.items()} for row in rows)


def _inert(value: object) -> object:
    """A spreadsheet would run a folder's name as a formula if it began with one of these."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value
