"""Finding folders however they are reached, and writing files so that an interruption never leaves half of one."""

import contextlib
import os
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from mjxbigym.runtime.progress import say

# What `numpy.load` raises on an npz file that is absent, cut short, damaged or of another kind.
UNREADABLE_ARCHIVE = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error)


def partial_name(path: Path) -> Path:
    """A hidden name beside `path`, which no other writer has."""
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())  # or a power cut could keep the new name and lose the content
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Walk as `os.walk` does, in order of name. It follows links, but enters each folder only once."""
    entered = set()
    for name, folders, files in os.walk(root, onerror=_report_unreadable, followlinks=True):
        if (real := os.path.realpath(name)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders.sort()
        yield Path(name), folders, sorted(files)


def folders_holding(root: Path, name: str, skipped: Collection[str] = ()) -> list[Path]:
    """The folders at or below `root` that hold a file of this name. Their `skipped` folders are not entered."""
    found = []
    for folder, folders, files in walk(root):
        if name in files:
            found.append(folder)
            folders[:] = [inner for inner in folders if inner not in skipped]
            continue
        for link in (folder / file for file in files):
            if not link.exists():
                say(f"Skipping {link}, a link to something that is not there.")
    return found


def _report_unreadable(error: OSError) -> None:
    if isinstance(error, PermissionError):
        say(f"Skipping {error.filename}, which you may not read.")
