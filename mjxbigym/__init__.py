"""The BiGym 2.0 humanoid household benchmark, batched in JAX and MJX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mjxbigym.env import make
    from mjxbigym.tasks import TASKS

__all__ = ["TASKS", "make"]
_HOMES = {"TASKS": "mjxbigym.tasks", "make": "mjxbigym.env"}


def __getattr__(name: str) -> Any:
    """Load JAX and MuJoCo only when they are asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
