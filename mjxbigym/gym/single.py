"""One task as one Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from mjxbigym.env.gym_layout import GymObservation
from mjxbigym.gym.base import METADATA, Facts, GymBase, Info, usual_info
from mjxbigym.rollout.starts import training_seeds
from mjxbigym.tasks.task import Task
from mjxbigym.types import take


class GymEnv(GymBase, gymnasium.Env[GymObservation, np.ndarray]):
    metadata = METADATA

    def __init__(self, task: str | Task, frame_stack: int = 1, render_mode: str | None = "rgb_array", **settings: Any):
        super().__init__(task, 1, frame_stack, render_mode, **settings)
        self.observation_space, self.action_space = self._spaces()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[GymObservation, Info]:
        """A `seed` gives upstream's layout for that seed."""
        super().reset(seed=seed)
        obs, facts = self._move_to(self.batched.reset([next(training_seeds(self.np_random)) if seed is None else seed]))
        return take(obs, 0), self._info(facts)

    def step(self, action: np.ndarray) -> tuple[GymObservation, float, bool, bool, Info]:
        obs, facts = self._move_to(self.batched.drive(self.state, self._accept(np.asarray(action)[None])))
        reward, terminated, truncated = (facts[name].item() for name in ("reward", "terminated", "truncated"))
        return take(obs, 0), reward, terminated, truncated, self._info(facts)

    def render(self) -> Any:
        """Return the head camera's image."""
        return self._head_images()[0] if self.render_mode else None

    def _info(self, facts: Facts) -> Info:
        return {key: rows.item() for key, rows in usual_info(facts).items()} | self._occasional_info(facts, 0)
