"""The tasks as Gymnasium environments, with upstream's keys and layout. Importing it registers `mjxbigym/<task>-v0`."""

from typing import Any

import gymnasium

from mjxbigym.gym.single import GymEnv
from mjxbigym.gym.vector import GymVectorEnv
from mjxbigym.tasks import TASKS
from mjxbigym.tasks.task import Task


def make_gym(task: str | Task, frame_stack: int = 1, **settings: Any) -> GymEnv:
    """Build one Gymnasium environment. `docs/gymnasium.md` lists the settings, which include those of `make`."""
    return GymEnv(task, frame_stack, **settings)


def make_gym_vector(task: str | Task, num_envs: int, frame_stack: int = 1, **settings: Any) -> GymVectorEnv:
    """Build a Gymnasium vector environment, as one batch."""
    return GymVectorEnv(task, num_envs, frame_stack, **settings)


for _name in TASKS:
    gymnasium.register(
        f"mjxbigym/{_name}-v0",
        f"{__name__}:GymEnv",
        vector_entry_point=f"{__name__}:GymVectorEnv",
        kwargs={"task": _name},
    )
