"""The environments, as LeRobot looks for them in an `env.py`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium.vector import VectorEnv


def vector_env_fns(task: str, n_envs: int, **settings: Any) -> dict[str, dict[int, Callable[[], VectorEnv]]]:
    return {name: {0: partial(_make, name, n_envs, **settings)} for name in map(str.strip, task.split(","))}


def _make(task: str, n_envs: int, **settings: Any) -> VectorEnv:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the policy needs the GPU's memory too
    from mjxbigym.gym.lerobot import LeRobotEnv
    from mjxbigym.runtime.cache import keep_compiled_code

    keep_compiled_code()  # training builds its environments anew for each evaluation
    return LeRobotEnv(task, n_envs, **settings)
