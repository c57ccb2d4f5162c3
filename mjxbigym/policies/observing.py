"""Observations for policies that run on the host."""

import jax
import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.types import Observation, take


def observe_on_host(env: Env, state: EnvState, slots: np.ndarray) -> list[Observation]:
    """Return an observation for each of `slots`, with no batch axis. They are rendered in batches of one size."""
    size = min(env.num_envs, 4 if on_cpu() else 100)
    state = jax.device_get(state)
    observations = []
    for first in range(0, len(slots), size):
        places = first + np.arange(size)
        batch = jax.device_get(env.observe(take(state, slots.take(places, mode="clip")), places < len(slots)))
        observations += [take(batch, row) for row in range(min(size, len(slots) - first))]
    return observations
