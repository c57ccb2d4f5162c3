"""Observations for policies that run on the host."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.policies.frame_stack import push_frame
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.types import Observation, take

GymObservation = dict[str, np.ndarray]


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


def in_gym_layout(stack: Observation) -> dict[str, jax.Array]:
    """Return upstream's keys, with the channels of each image first. With no cameras there is only `state`."""
    images = {"rgb": stack.rgb, "depth": stack.depth} if stack.rgb.shape[1] else {}
    return {key: jnp.moveaxis(rows, -1, 2) for key, rows in images.items() if rows is not None} | {"state": stack.state}


@jax.jit
def push_for_gym(stack: Observation, obs: Observation, fresh: jax.Array) -> tuple[Observation, dict[str, jax.Array]]:
    """Return the next frame stack, and the same in Gymnasium's layout."""
    stack = push_frame(stack, obs, fresh)
    return stack, in_gym_layout(stack)
