"""Errors that a user can act on."""

import difflib
import numbers
from collections.abc import Collection


class UserError(ValueError):
    """A fault in the user's input, files or machine. The message says what to do; commands print nothing else."""


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Refuse a `name` that is not among `choices`, and list the valid ones."""
    if isinstance(name, str) and name in choices:
        return
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise UserError(f"Unknown {kind} {name!r}.{hint} Choose one of: {', '.join(choices)}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a `value` that is not a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")
