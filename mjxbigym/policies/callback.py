"""A user's callable as a policy."""

from collections.abc import Callable

import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import Env, EnvState
from mjxbigym.env.gym_layout import GymObservation, push_for_gym
from mjxbigym.errors import UserError
from mjxbigym.policies.loaded import LoadedPolicy
from mjxbigym.rollout.host_loop import Policy
from mjxbigym.runtime.tracing import default_options

Callback = Callable[[GymObservation], ArrayLike]


class CallbackPolicy(Policy):
    """It gets Gymnasium's observations. `env` has one slot, since the callable may remember things."""

    def __init__(self, env: Env, callback: Callback, frames: int):
        self._env = env
        self._callback = callback
        self._stack = env.spec.zeros(1, frames)

    def begin(self, slot: int, seed: int) -> None:
        if isinstance(self._callback, LoadedPolicy):  # it then samples as it does under `mjxbigym evaluate`
            self._callback.reset(seed=np.uint32(seed))
        else:
            getattr(self._callback, "reset", lambda: None)()

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        with default_options():
            self._stack, obs = push_for_gym(self._stack, self._env.observe(state), np.asarray(state.steps) == 0)
        action = np.asarray(self._callback({key: np.array(rows)[0] for key, rows in obs.items()}), np.float32)
        if action.shape != (size := self._env.action_size,):
            raise UserError(f"The policy must return {size} values, not an array of shape {action.shape}.")
        return np.where(np.isfinite(action), np.clip(action, -1, 1), np.nan)[None]
