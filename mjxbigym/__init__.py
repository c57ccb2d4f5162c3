"""The BiGym 2.0 humanoid household benchmark, batched in JAX and MJX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mjxbigym.env import make
    from mjxbigym.evaluation.python_call import score
    from mjxbigym.gym import make_gym, make_gym_vector
    from mjxbigym.policies.loaded import load_policy
    from mjxbigym.policies.program.development import DevelopmentEnv
    from mjxbigym.rollout.autoreset import make_autoreset
    from mjxbigym.tasks import TASKS

__all__ = ["TASKS", "DevelopmentEnv", "load_policy", "make", "make_autoreset", "make_gym", "make_gym_vector", "score"]
_HOMES = {
    "TASKS": "mjxbigym.tasks",
    "DevelopmentEnv": "mjxbigym.policies.program.development",
    "load_policy": "mjxbigym.policies.loaded",
    "make": "mjxbigym.env",
    "make_autoreset": "mjxbigym.rollout.autoreset",
    "make_gym": "mjxbigym.gym",
    "make_gym_vector": "mjxbigym.gym",
    "score": "mjxbigym.evaluation.python_call",
}


def __getattr__(name: str) -> Any:
    """Load JAX and MuJoCo only when they are asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
