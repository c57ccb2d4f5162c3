"""Observations with the keys and the axes of upstream's Gymnasium environment."""

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env.frame_stack import push_frame
from mjxbigym.types import Observation

GymObservation = dict[str, np.ndarray]


def in_gym_layout(stack: Observation) -> dict[str, jax.Array]:
    """Put the channels of each image first. With no cameras there is only `state`."""
    images = {"rgb": stack.rgb, "depth": stack.depth} if stack.rgb.shape[1] else {}
    return {key: jnp.moveaxis(rows, -1, 2) for key, rows in images.items() if rows is not None} | {"state": stack.state}


@jax.jit
def push_for_gym(stack: Observation, obs: Observation, fresh: jax.Array) -> tuple[Observation, dict[str, jax.Array]]:
    """Return the next frame stack, and the same in Gymnasium's layout."""
    stack = push_frame(stack, obs, fresh)
    return stack, in_gym_layout(stack)
