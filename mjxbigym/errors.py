"""Errors that a user can act on."""

import difflib
import numbers
from collections.abc import Collection


class UserError(ValueError):
    """A fault in the user's input, files or machine. The message says what to do; commands print nothing else."""


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Refuse a `name` that is not among `choices`, and list the valid ones."""
    if not isinstance(name, str) or name not in choices:
        raise UserError(unknown_choice(kind, name, choices))


def unknown_choice(kind: str, name: object, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{hint} Choose one of: {', '.join(choices)}."


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a `value` that is not a whole number of at least `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise UserError(f"{name} must be from {low} to {high}, not {value!r}.")
