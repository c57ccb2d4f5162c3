"""Writing files so that an interruption never leaves half of one."""

import contextlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

# What `numpy.load` raises on an npz file that is absent, cut short, damaged or of another kind.
UNREADABLE_ARCHIVE = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())  # or a power cut could keep the new name and lose the content
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
