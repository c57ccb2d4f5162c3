"""A folder of results. Evaluations add to it, an episode at a time, and several may do so at once."""

import contextlib
import json
import mmap
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from mjxbigym.errors import UserError
from mjxbigym.results import loongforge
from mjxbigym.results.episodes import Results, ResultsReader, is_whole_line, last_line_start
from mjxbigym.results.records import Entry, EntryKey, EpisodeResult
from mjxbigym.runtime.documents import read_document, write_document
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.locks import locked
from mjxbigym.runtime.signals import postponed

FORMAT_VERSION = 3  # version 2 lacks only fields that have defaults
DESCRIPTION = "evaluation.json"
RESULTS = "results.jsonl"
UNSCORED = "unscored.jsonl"
SUPERSEDED = "superseded.jsonl"
PENDING = ".pending"  # the folder of replacements that are not complete yet
OUTPUTS = {  # all that evaluations write in their folder, but for logs and hidden files
    *(DESCRIPTION, RESULTS, UNSCORED, SUPERSEDED),
    *("summary.csv", "suite_summary.csv", "checkpoints.csv", "videos", "traces", "states"),
}


@dataclass(frozen=True)
class _Description:
    format_version: int
    entries: list[Entry]


class ResultStore:
    def __init__(self, folder: Path):
        self.folder = folder
        self._reader = ResultsReader(folder / RESULTS)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Each change is made within this. Reading needs no lock."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return locked(self.folder / ".lease", "another evaluation")

    def has_results(self) -> bool:
        return (self.folder / RESULTS).exists()

    def entries(self) -> dict[EntryKey, Entry]:
        if not (path := self.folder / DESCRIPTION).exists():
            if self.has_results():
                raise UserError(f"{self.folder} has results but no {DESCRIPTION}. Restore it, or use another folder.")
            return {}
        return {entry.key: entry for entry in read_document(path, _Description, FORMAT_VERSION).entries}

    def results(self) -> Results:
        return self._reader.read()

    def enter(self, entries: Iterable[Entry]) -> None:
        """Add to what is on record of these. An entry of another policy is dropped, so it must have no results."""
        with self.locked():
            before = self.entries()
            known = dict(before)
            for new in entries:
                old = known.get(new.key, new)
                known[new.key] = old.merged(new) if old.is_same_policy(new) else new
            if known != before:
                self._describe(known.values())

    def add(self, entry: Entry, result: EpisodeResult, scored: bool = True) -> None:
        """An episode that is not `scored` counts nowhere, and the next evaluation plays it again."""
        with self.locked():
            self._append(RESULTS if scored else UNSCORED, [as_line(entry, result)])

    def pending(self, entry: Entry) -> "ResultStore":
        """Where a changed policy's results wait until they are complete. What an earlier change left there goes."""
        store = ResultStore(self.folder / PENDING / digest(entry.key))
        if not all(entry.is_same_policy(other) for other in store.entries().values()):
            shutil.rmtree(store.folder)
        return store

    def take_over(self, pending: "ResultStore") -> None:
        """Set an entry's results aside for those that are `pending`.

        The old rows leave before the entry changes, and the new ones come after. So wherever a kill falls, no row is
        filed under the other policy.
        """
        (entry,) = pending.entries().values()
        with postponed(), self.locked():
            self._append(SUPERSEDED, (line for line in self._lines() if _belongs(line, entry.key)))
            with replacing(self.folder / RESULTS) as partial, partial.open("wb") as kept:
                kept.writelines(line for line in self._lines() if not _belongs(line, entry.key))
            self._describe((self.entries() | {entry.key: entry}).values())
            self._append(RESULTS, pending._lines())
            shutil.rmtree(pending.folder)
            with contextlib.suppress(OSError):  # others may be pending
                pending.folder.parent.rmdir()

    def _describe(self, entries: Iterable[Entry]) -> None:
        write_document(self.folder / DESCRIPTION, _Description(FORMAT_VERSION, list(entries)))

    def _append(self, name: str, lines: Iterable[bytes]) -> None:
        with (self.folder / name).open("a+b") as file:
            if file.tell():
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    end = last_line_start(content)
                    rest = content[end:]
                if is_whole_line(rest):  # an editor has taken off the last line end
                    file.write(b"\n")
                elif rest:
                    file.truncate(end)
            file.writelines(lines)

    def _lines(self) -> Iterator[bytes]:
        with (self.folder / RESULTS).open(encoding="utf-8-sig") as file:
            for line in map(str.encode, file):
                if line.endswith(b"\n") or is_whole_line(line):
                    yield line.rstrip() + b"\n"


def as_line(entry: Entry, result: EpisodeResult) -> bytes:
    spent = {"budget_unit": entry.budget_unit, "interactions": entry.interactions, "updates": entry.updates}
    return json.dumps(asdict(result) | spent | loongforge.fields(entry, result)).encode() + b"\n"


def _belongs(line: bytes, key: EntryKey) -> bool:
    if key[2].encode() not in line:  # its fingerprint; most lines are then not parsed
        return False
    row = json.loads(line)
    return (row["task"], row["run"], row["fingerprint"], row["seed"] - row["episode"]) == key
