"""Episodes' results by columns, and reading them from `results.jsonl`. No Python object is made for a row."""

import codecs
import contextlib
import json
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from mjxbigym.errors import UserError
from mjxbigym.results.records import Checkpoint, EntryKey

NO_CHECKPOINT = -1
_BLOCK_BYTES = 2**20

_NAMES = ("task", "run", "fingerprint")
_TEXTS = (*_NAMES, "termination", "error_type", "error_message", "replay_path", "terms_met")
_MEASURES = ("avg_inference_latency_ms", "avg_e2e_latency_ms", "clipped_share")
_MOST = {"checkpoint": 2**53, "seed": 2**32, "episode": 2**31 - 1, "success": 1, "length": 2**31 - 1}  # whole numbers
_REQUIRED = (*_NAMES, "termination", "seed", "episode", "success", "length")

# Whole numbers are parsed as floats, because pandas writes 5000.0 in a column that also has nulls.
_PARSED = pa.schema([(name, pa.string()) for name in _TEXTS] + [(name, pa.float64()) for name in (*_MOST, *_MEASURES)])
_KEPT = pa.schema(
    [(name, pa.int64() if most > 2**31 else pa.int32()) for name, most in _MOST.items()]
    + [field for field in _PARSED if field.name not in (*_NAMES, *_MOST)]
)


class Episodes:
    """The episodes of one entry, each once, in the order of their checkpoints and seeds."""

    def __init__(self, tables: Iterable[pa.Table] = ()):
        """Of rows for the same episode, the last is kept."""
        table = pa.concat_tables([_KEPT.empty_table(), *tables])
        checkpoints, numbers = table["checkpoint"].to_numpy(), table["episode"].to_numpy()
        order = np.lexsort((numbers, checkpoints))
        is_last = np.diff(checkpoints[order], append=-2).astype(bool) | np.diff(numbers[order], append=-1).astype(bool)
        kept = order[is_last]
        self.table = table.take(kept)
        self._checkpoints = checkpoints[kept]
        self._numbers = numbers[kept]
        self._successes = self.table["success"].to_numpy()

    def __len__(self) -> int:
        return len(self.table)

    def checkpoints(self) -> list[Checkpoint]:
        return [None if at == NO_CHECKPOINT else at for at in np.unique(self._checkpoints).tolist()]

    def rows(self, checkpoint: Checkpoint, episodes: int | None = None) -> pa.Table:
        """Those that there are of the checkpoint's first `episodes`."""
        return self.table[self._span(checkpoint, episodes)]

    def successes(self, checkpoint: Checkpoint, episodes: int | None = None) -> np.ndarray:
        return self._successes[self._span(checkpoint, episodes)]

    def numbers(self, checkpoint: Checkpoint) -> list[int]:
        return self._numbers[self._span(checkpoint, None)].tolist()

    def _span(self, checkpoint: Checkpoint, episodes: int | None) -> slice:
        at = NO_CHECKPOINT if checkpoint is None else checkpoint
        first, end = self._checkpoints.searchsorted([at, at + 1])
        return slice(first, end if episodes is None else first + self._numbers[first:end].searchsorted(episodes))


class Results(dict[EntryKey, Episodes]):
    """An entry that is not in it has no episodes."""

    def __missing__(self, key: EntryKey) -> Episodes:
        return Episodes()

    def add(self, key: EntryKey, table: pa.Table) -> None:
        self[key] = Episodes([self[key].table, table] if key in self else [table])


class ResultsReader:
    """Reads a file once, and from then on only what has been added to it."""

    def __init__(self, path: Path):
        self._path = path
        self._forget()

    def read(self) -> Results:
        """A half-written last line is no result."""
        if not self._path.exists():
            self._forget()
            return self._results
        numbers: dict[EntryKey, int] = {}
        blocks = [_with_entry_numbers(table, numbers) for table in self._new_tables()]
        if numbers:
            table = pa.concat_tables(block for block, _ in blocks)
            entry = np.concatenate([n for _, n in blocks])
            del blocks
            table = table.combine_chunks()
            rows = np.split(np.argsort(entry, kind="stable"), np.cumsum(np.bincount(entry))[:-1])
            for key, own in zip(numbers, rows, strict=True):
                self._results.add(key, table.take(own))
        return self._results

    def _forget(self) -> None:
        self._results = Results()
        self._offset = 0  # of the first byte that is still to be read
        self._last_read = b""  # the bytes just before it
        self._inode = 0

    def _new_tables(self) -> Iterator[pa.Table]:
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_read))
            inode = os.fstat(file.fileno()).st_ino
            if (inode, file.read(len(self._last_read))) != (self._inode, self._last_read):  # it has been rewritten
                self._forget()
                self._inode = inode
                file.seek(0)
            offset, last_read = self._offset, self._last_read
            while block := file.read(_BLOCK_BYTES) + file.readline():
                whole = last_line_start(block)
                text = block if is_whole_line(block[whole:]) else block[:whole]
                if text.removeprefix(codecs.BOM_UTF8).strip():
                    yield self._parsed(text, offset)
                offset = offset + whole
                last_read = block[max(whole - 4096, 0) : whole] or last_read
                if whole < len(block):  # a writer may be finishing that line just now
                    break
        self._offset = offset
        self._last_read = last_read

    def _parsed(self, text: bytes, offset: int) -> pa.Table:
        with contextlib.suppress(ValueError):
            return _table(text)
        lines = [_as_strict_json(line) for line in text.splitlines()]
        try:
            return _table(b"\n".join(lines))
        except ValueError:
            with self._path.open("rb") as file:
                starts = range(0, offset, _BLOCK_BYTES)
                before = sum(file.read(min(_BLOCK_BYTES, offset - start)).count(b"\n") for start in starts)
            for number, line in enumerate(lines, before + 1):
                if fault := _fault(line):
                    raise UserError(
                        f"Line {number} of {self._path} is not an episode's result: {fault}. "
                        "Mend it, or delete it and evaluate again."
                    ) from None
            raise


def last_line_start(text: bytes | mmap.mmap) -> int:
    """What follows it has no line end."""
    start = text.rfind(b"\n", 0) + 1
    return max(start, text.rfind(b"\r", start) + 1)


def is_whole_line(text: bytes) -> bool:
    """Whether a last line that has no line end was written to its end."""
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _as_strict_json(line: bytes) -> bytes:
    """Python writes NaN and broken characters, which Arrow does not read."""
    try:
        row = json.loads(line.decode("utf-8-sig"), parse_constant=lambda _: None)
    except ValueError:
        return line
    return json.dumps(row, ensure_ascii=False).encode(errors="replace")


def _table(text: bytes) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(_PARSED, unexpected_field_behavior="ignore"),
    )
    for name in _REQUIRED:
        if table[name].null_count:
            raise ValueError(f"it has no {name}")
    for name, most in _MOST.items():
        values = pc.fill_null(table[name], 0).to_numpy()
        if not ((values >= 0) & (values <= most) & (values == np.floor(values))).all():
            raise ValueError(f"{name} must be " + ("0 or 1" if most == 1 else "a whole number that is not negative"))
    return table


def _fault(line: bytes) -> str | None:
    if not line.strip():
        return None
    try:
        _table(line)
    except pa.ArrowInvalid as error:
        column = str(error).partition("Column(/")[2].partition(")")[0]
        return f"{column} must be {'text' if column in _TEXTS else 'a number'}" if column else "it is not JSON in UTF-8"
    except ValueError as error:
        return str(error)
    return None


def _with_entry_numbers(table: pa.Table, numbers: dict[EntryKey, int]) -> tuple[pa.Table, np.ndarray]:
    """The columns that are kept, and the number of each row's entry. New entries are added to `numbers`."""
    bases = pc.subtract(table["seed"], table["episode"]).cast(pa.int64())
    keys = pc.binary_join_element_wise(*(table[name] for name in _NAMES), bases.cast(pa.string()), "\0")
    encoded = keys.combine_chunks().dictionary_encode()
    places = encoded.indices.to_numpy()
    firsts = np.unique(places, return_index=True)[1].tolist()
    found = [(*(table[name][row].as_py() for name in _NAMES), bases[row].as_py()) for row in firsts]
    entry = np.array([numbers.setdefault(key, len(numbers)) for key in found], np.int32)[places]
    kept = table.select(_KEPT.names).set_column(0, "checkpoint", pc.fill_null(table["checkpoint"], NO_CHECKPOINT))
    return kept.cast(_KEPT), entry
