"""The JSON files that describe runs and results. Each has a version, and its types are checked as it is read."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import pydantic_core

from mjxbigym.errors import UserError
from mjxbigym.runtime.files import replacing

Document = TypeVar("Document")

_adapter: Any = functools.cache(pydantic.TypeAdapter)


def read_document(
    path: Path, kind: type[Document], version: int, upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict
) -> Document:
    """`kind` is a dataclass. `upgrade` brings the fields of an earlier version up to `version`."""
    try:
        fields = json.loads(path.read_bytes())
        if (found := int(fields["format_version"])) <= version:
            return _adapter(kind).validate_python(upgrade(fields) if found < version else fields, extra="forbid")
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} is damaged: {_describe(error)}. Restore it, or move its folder away.") from error
    raise UserError(f"{path.parent} was written by a newer mjxbigym. Upgrade to read it.")


def write_document(path: Path, document: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(pydantic_core.to_json(document, indent=2) + b"\n")


def _describe(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
