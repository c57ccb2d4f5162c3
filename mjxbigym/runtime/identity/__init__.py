"""Knowing things by their content. Names, paths and labels are for people, and never decide what is the same."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

# An odd scale keeps round decimal figures away from the ties of the rounding.
_STEPS_PER_UNIT = 987_653.137


def digest(record: object, length: int = 12) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:length]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def array_digest(values: Any) -> str:
    """Floats are rounded to about six digits, or to 1e-7, so that another processor's last bits change nothing."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        array = np.rint(np.arcsinh(10 * array.astype(np.float64)) * _STEPS_PER_UNIT) + 0.0  # the sum turns -0 into 0
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).hexdigest()[:16]


def differing_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> Iterator[str]:
    return (key for key in {**first, **second} if first.get(key) != second.get(key))
