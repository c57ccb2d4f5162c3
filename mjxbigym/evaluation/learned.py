"""A checkpoint as a policy."""

from functools import partial

import numpy as np

from mjxbigym.agents.planner import Planner
from mjxbigym.env import Env
from mjxbigym.rollout import Policy, normalize_on_host
from mjxbigym.state import EnvState
from mjxbigym.types import Params, Scaling


class LearnedPolicy(Policy):
    """Sees the cameras and the proprioception, and nothing else of the state."""

    def __init__(self, env: Env, planner: Planner, params: Params, scaling: Scaling):
        self._env, self._planner, self._weights = env, planner, env.devices.replicate((params, scaling))

    def begin(self, slot: int, seed: int) -> None:
        self._planner.begin(slot, seed)

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        physical = self._planner.act(*self._weights, slots, partial(self._env.observe_slots, state))
        return np.clip(normalize_on_host(self._env, physical), -1, 1)
