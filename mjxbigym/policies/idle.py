"""The baseline that must never succeed."""

import numpy as np

from mjxbigym.env import Env, EnvState, actions
from mjxbigym.rollout.host_loop import Policy, normalize_on_host


class IdlePolicy(Policy):
    """Keeps standing as in the warm-up."""

    def __init__(self, env: Env):
        self._action = normalize_on_host(env, actions.standing_action(env.action_size))

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        return np.tile(self._action, (len(slots), 1))
