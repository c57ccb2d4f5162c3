"""A folder of results. Evaluations add to it, an episode at a time, and several may do so at once."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from mjxbigym.errors import UserError
from mjxbigym.files import replacing
from mjxbigym.reports import loongforge
from mjxbigym.reports.records import Entry, EpisodeResult
from mjxbigym.reports.scores import group

FORMAT_VERSION = 2
DESCRIPTION, RESULTS = "evaluation.json", "results.jsonl"
UNSCORED, SUPERSEDED = "unscored.jsonl", "superseded.jsonl"

_FIELDS = [field.name for field in dataclasses.fields(EpisodeResult)]


class Ledger:
    def __init__(self, folder: Path):
        self.folder = folder
        self.lock = FileLock(folder / ".lock")  # held for each change; reading needs none

    def entries(self) -> list[Entry]:
        if not (path := self.folder / DESCRIPTION).exists():
            if (self.folder / RESULTS).exists():
                raise UserError(f"{self.folder} has results but no {DESCRIPTION}. Restore it, or use another folder.")
            return []
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return self._upgraded(fields) if version == 1 else [Entry(**entry) for entry in fields["entries"]]
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or use another folder.") from error
        raise UserError(f"{self.folder} was written by a newer mjxbigym. Upgrade to read it.")

    def results(self) -> list[EpisodeResult]:
        """Each episode once. A half-written last line is no result."""
        rows = (_result(line) for line in self._lines())
        return list({(row.entry_key, row.checkpoint, row.seed): row for row in rows}.values())

    def enter(self, entries: Sequence[Entry]) -> list[Entry]:
        """Add to what is on record of these. Returns those whose policy has changed; their results go aside."""
        with self.lock:
            known = {entry.key: entry for entry in self.entries()}
            changed = [new for new in entries if new.key in known and known[new.key].identity != new.identity]
            if changed:
                keys = {known.pop(entry.key).key for entry in changed}
                lines = group(self._lines(), lambda line: _result(line).entry_key in keys)
                self._append(SUPERSEDED, lines[True])
                with replacing(self.folder / RESULTS) as partial:
                    partial.write_text("".join(json.dumps(line) + "\n" for line in lines[False]), encoding="utf-8")
            known |= {new.key: _merged(known.get(new.key, new), new) for new in entries}
            description = {"format_version": FORMAT_VERSION, "entries": [asdict(entry) for entry in known.values()]}
            with replacing(self.folder / DESCRIPTION) as partial:
                partial.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
        return changed

    def add(self, entry: Entry, result: EpisodeResult, scored: bool = True) -> None:
        """An episode that is not `scored` counts nowhere, and the next evaluation plays it again."""
        spent = {"budget_unit": entry.budget_unit, "interactions": entry.interactions, "updates": entry.updates}
        with self.lock:
            self._append(RESULTS if scored else UNSCORED, [asdict(result) | spent | loongforge.fields(entry, result)])

    def _append(self, name: str, lines: Iterable[dict[str, Any]]) -> None:
        with (self.folder / name).open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                *whole, last = file.read().split(b"\n")
                if _parsed(last) is None:
                    file.truncate(sum(len(line) + 1 for line in whole))
                else:  # an editor has taken off the last line end
                    file.write(b"\n")
            file.writelines(json.dumps(line).encode() + b"\n" for line in lines)

    def _lines(self) -> list[dict[str, Any]]:
        path, lines = self.folder / RESULTS, []
        texts = path.read_bytes().split(b"\n") if path.exists() else []
        for number, text in enumerate(texts, 1):
            if (line := _parsed(text)) is not None:
                lines.append(line)
            elif text.strip() and number < len(texts):
                raise UserError(f"Line {number} of {path} is not an episode's result. Delete it, and evaluate again.")
        return lines

    def _upgraded(self, old: dict[str, Any]) -> list[Entry]:
        """Format 1 described one evaluation, and left the runs to its lines."""
        return [
            Entry(
                **{name: lines[0][name] for name in ("task", "method", "run", "fingerprint")},
                budget_unit=lines[0].get("budget_unit"),
                **{name: lines[0].get(name, 0) for name in ("interactions", "updates")},
                task_id=loongforge.task_id(task, ()),
                seed_base=old["config"]["seed_base"],
                episodes=old["config"]["episodes"],
                checkpoints=sorted({line["checkpoint"] for line in lines}),
                identity="format 1",
                conditions=old["fingerprints"][fingerprint],
                departures=[d for d in old["departures"][run] if not d.startswith(("episodes=", "seed_base="))],
                provenance={"evaluation": {"config": old["config"], "machine": old["machine"]}},
            )
            for (task, run, fingerprint, _), lines in group(self._lines(), lambda line: _result(line).entry_key).items()
        ]


def _parsed(text: bytes) -> dict[str, Any] | None:
    try:
        _result(line := json.loads(text))
    except (ValueError, TypeError):
        return None
    return line


def _result(line: dict[str, Any]) -> EpisodeResult:
    return EpisodeResult(**{name: line[name] for name in _FIELDS if name in line})


def _merged(old: Entry, new: Entry) -> Entry:
    checkpoints = sorted({*old.checkpoints, *new.checkpoints}, key=lambda checkpoint: checkpoint or 0)
    episodes = max(old.episodes, new.episodes)
    return replace(new, checkpoints=checkpoints, episodes=episodes, servers=old.servers | new.servers)
