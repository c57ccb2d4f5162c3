"""A task as LeRobot's evaluation wants it. The plugin in `integrations/lerobot` offers it there."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorWrapper
from gymnasium.vector.utils import batch_space

from mjxbigym.demos.datasets.description import TrainingData
from mjxbigym.env import actions
from mjxbigym.env.fingerprint import describe_choices
from mjxbigym.gym.base import Info
from mjxbigym.gym.vector import GymVectorEnv
from mjxbigym.protocol import CAMERAS
from mjxbigym.runtime.progress import say
from mjxbigym.serving.mapping import MappingConfig
from mjxbigym.tasks import get_task


class LeRobotEnv(VectorWrapper):
    """Observations and actions are those of `dataset`, the export that the policy learns from."""

    def __init__(self, task: str, num_envs: int, dataset: str, **settings: Any):
        """`settings` are those of `make`. What they leave open is as in the export."""
        chosen = get_task(task)
        data = TrainingData(dataset, chosen, "--env.dataset")
        mapping = MappingConfig().resolved(data.description).with_prompt(chosen.name, chosen.description)
        settings = settings | data.settings(settings) | {"image_size": mapping.image_size}
        env = GymVectorEnv(chosen, num_envs, autoreset_mode=AutoresetMode.DISABLED, **settings)
        super().__init__(env)
        say(f"{chosen.name}: layout={mapping.name}, {describe_choices(env.batched)}")
        self.task = chosen.name
        self.task_description = mapping.prompt
        self._max_episode_steps = chosen.time_limit
        self._order = mapping.state_indices(env.batched.state_size, env.batched.action_size)
        self._is_physical = mapping.action_units == "physical"
        self._ranges = actions.action_ranges(chosen.torso_pitch)

        image = Box(0, 255, (mapping.image_size, mapping.image_size, 3), np.uint8)
        state = Box(-np.inf, np.inf, (len(self._order),), np.float32)
        self.single_observation_space = Dict({"pixels": Dict(dict.fromkeys(CAMERAS, image)), "agent_pos": state})
        self.single_action_space = Box(*self._ranges) if self._is_physical else env.single_action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Info, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._observation(obs), info | {"is_success": info["success"]}

    def step(self, action: np.ndarray) -> tuple[Info, np.ndarray, np.ndarray, np.ndarray, Info]:
        action = np.asarray(action, np.float32)
        normalised = actions.normalize(action, *self._ranges) if self._is_physical else action
        obs, reward, terminated, truncated, info = self.env.step(normalised)
        return self._observation(obs), reward, terminated, truncated, info | {"is_success": info["success"]}

    def _observation(self, obs: Info) -> Info:
        images = np.transpose(obs["rgb"], (1, 0, 3, 4, 2))
        return {"pixels": dict(zip(CAMERAS, images, strict=True)), "agent_pos": obs["state"][:, self._order]}
