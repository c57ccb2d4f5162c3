"""What is done to each batch before an update, and never while acting."""

import jax
import jax.numpy as jnp

from mjxbigym.protocol import CAMERAS
from mjxbigym.types import Batch, Observation

_PELVIS_ENTRIES = 4  # the end of each frame's state, which masking spares


def random_shifts(keys: jax.Array, samples: int, pad: int) -> jax.Array:
    """For `Replay.gather`: one for each view of each observation, and of each next one. There are two `keys`."""
    return jax.vmap(lambda key: jax.random.randint(key, (samples, len(CAMERAS), 2), -pad, pad + 1))(keys)


def mask_joints(batch: Batch, frames: int, chance: float, key: jax.Array) -> Batch:
    """In some samples, zero all but the pelvis's pose in every frame. A transition's two states share one draw."""
    size = batch.observation.state.shape[1] // frames
    is_joint = jnp.tile(jnp.arange(size) < size - _PELVIS_ENTRIES, frames)
    hidden = jax.random.bernoulli(key, chance, batch.reward.shape)[:, None] & is_joint

    def mask(observation: Observation) -> Observation:
        return observation.replace(state=jnp.where(hidden, 0, observation.state))

    return batch.replace(observation=mask(batch.observation), next_observation=mask(batch.next_observation))
