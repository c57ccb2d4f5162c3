"""One task as a Gymnasium vector environment."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mjxbigym.env import EnvState
from mjxbigym.env.gym_layout import GymObservation
from mjxbigym.errors import UserError, check_choice
from mjxbigym.gym.base import METADATA, Facts, GymBase, Info, usual_info
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.autoreset import AutoReset, AutoResetState
from mjxbigym.rollout.starts import training_seeds
from mjxbigym.runtime.tracing import default_options
from mjxbigym.tasks.task import Task
from mjxbigym.types import select, take


class GymVectorEnv(GymBase, VectorEnv[GymObservation, np.ndarray, np.ndarray]):
    """One batch, not several environments. A slot whose episode ends takes its next start from `AutoReset`'s pool."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: str | Task,
        num_envs: int = 1,
        frame_stack: int = 1,
        render_mode: str | None = "rgb_array",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ):
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self._mode = AutoresetMode(autoreset_mode)
        self._pool_settings = {key: settings.pop(key) for key in ("pool_size", "refresh") if key in settings}
        super().__init__(task, num_envs, frame_stack, render_mode, **settings)
        self.metadata = self.metadata | {"autoreset_mode": self._mode}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._restarts: AutoResetState | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[GymObservation, Info]:
        """With one `seed`, slot i gets `seed` + i. `options` may hold a `reset_mask` of the slots to reset."""
        mask = self._reset_mask(options or {})
        given = self._given_seeds(seed, mask)
        if chosen := [seed for seed in given if seed is not None]:
            self._np_random, self._np_random_seed = np_random(chosen[0])
        seeds = [next(training_seeds(self.np_random)) if seed is None else seed for seed in given]
        state = self.batched.reset(np.array(seeds)[np.maximum(np.cumsum(mask) - 1, 0)])  # equal seeds warm up once
        if not mask.all():
            state = _select(mask, state, self.state)
        if self._mode != AutoresetMode.DISABLED and (mask.all() or self._restarts is None):
            self._restarts = self._autoreset.reset(jax.random.key(self.np_random.integers(2**31)))
        obs, facts = self._move_to(state, None if mask.all() else mask)
        return obs, self._infos(facts, mask)

    def step(self, actions: np.ndarray) -> tuple[GymObservation, np.ndarray, np.ndarray, np.ndarray, Info]:
        action = self._accept(actions)
        if self._restarts is None:
            return self._results(self.batched.drive(self.state, action))
        late = self._mode == AutoresetMode.NEXT_STEP
        self._restarts = restarts = self._autoreset.drive(self._restarts.replace(env=self.state), action, late)
        if late or not (ended := np.asarray(restarts.env.steps) == 0).any():
            return self._results(restarts.env)
        _, final_obs, final = self._look(restarts.final, ended)
        obs, *_, infos = self._results(restarts.env)
        infos |= {"final_info": self._infos(final, ended), "_final_info": ended}
        for slot in np.flatnonzero(ended).tolist():
            infos = self._add_info(infos, {"final_obs": take(final_obs, slot)}, slot)
        return obs, final["reward"], final["terminated"], final["truncated"], infos

    def render(self) -> Any:
        """Return the head camera's image for each slot."""
        return tuple(self._head_images()) if self.render_mode else None

    @cached_property
    def _autoreset(self) -> AutoReset:
        return AutoReset(self.batched, **self._pool_settings)

    def _results(self, state: EnvState) -> tuple[GymObservation, np.ndarray, np.ndarray, np.ndarray, Info]:
        obs, facts = self._move_to(state)
        infos = self._infos(facts, np.ones(self.num_envs, bool))
        return obs, facts["reward"], facts["terminated"], facts["truncated"], infos

    def _reset_mask(self, options: Info) -> np.ndarray:
        for name in options:
            check_choice("option", name, ["reset_mask"])
        mask = np.asarray(options.get("reset_mask", [True] * self.num_envs))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise UserError(f"reset_mask takes {self.num_envs} booleans, of which at least one is true.")
        return mask

    def _given_seeds(self, seed: Any, mask: np.ndarray) -> list[int | None]:
        """Return a seed, or None, for each slot in `mask`."""
        if seed is None or np.ndim(seed) == 0:
            seed = [None if seed is None else seed + slot for slot in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise UserError(f"reset takes one seed per environment: {self.num_envs}, not {len(seed)}.")
        seeds = [np.asarray(seed[slot]).item() for slot in np.flatnonzero(mask)]
        self.batched.layouts([0, *(seed for seed in seeds if seed is not None)])  # which checks them
        return seeds

    def _infos(self, facts: Facts, mask: np.ndarray) -> Info:
        """Return Gymnasium's arrays by key, for the slots in `mask`."""
        infos = usual_info(facts)
        infos |= {f"_{key}": mask.copy() for key in infos}
        for slot in np.flatnonzero(mask & ((facts["steps"] == 0) | (facts["outcome"] != Outcome.RUNNING))).tolist():
            infos = self._add_info(infos, self._occasional_info(facts, slot), slot)
        return infos


_select = default_options()(jax.jit(select))
