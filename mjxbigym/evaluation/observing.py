"""Observations for policies that run on the host."""

from operator import itemgetter

import jax
import numpy as np

from mjxbigym.agents.planner import group_size, in_groups
from mjxbigym.env import Env
from mjxbigym.protocol import IMAGE_SIZE
from mjxbigym.state import EnvState
from mjxbigym.types import Observation


def observe_on_host(env: Env, state: EnvState, slots: np.ndarray, size: int = IMAGE_SIZE) -> list[Observation]:
    """One for each of `slots`, with no batch axis. They are drawn just as for a checkpoint scored directly."""
    seen = []
    for group, real in in_groups(slots, group_size(env.num_envs, env.devices.count)):
        batch = jax.device_get(env.observe_slots(state, group, real, size))
        seen += [jax.tree.map(itemgetter(row), batch) for row in range(real.sum())]
    return seen
