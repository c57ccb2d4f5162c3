"""The BiGym 2.0 humanoid household benchmark, batched in JAX and MJX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mjxbigym.env import make
    from mjxbigym.gym import make_gym, make_gym_vector
    from mjxbigym.programs.development import DevelopmentEnv
    from mjxbigym.scoring import score
    from mjxbigym.tasks import TASKS

__all__ = ["TASKS", "DevelopmentEnv", "make", "make_gym", "make_gym_vector", "score"]
_HOMES = {
    "TASKS": "mjxbigym.tasks",
    "DevelopmentEnv": "mjxbigym.programs.development",
    "make": "mjxbigym.env",
    "make_gym": "mjxbigym.gym",
    "make_gym_vector": "mjxbigym.gym",
    "score": "mjxbigym.scoring",
}


def __getattr__(name: str) -> Any:
    """Load JAX and MuJoCo only when they are asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
