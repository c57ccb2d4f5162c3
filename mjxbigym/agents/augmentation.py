"""What is done to each batch before an update, and never while acting."""

import jax
import jax.numpy as jnp

from mjxbigym.agents.agent import AgentConfig
from mjxbigym.types import Batch, Observation

_PELVIS_ENTRIES = 4  # the end of each frame's state, which masking spares


def augment(batch: Batch, config: AgentConfig, key: jax.Array) -> Batch:
    """Shift each view at random, and hide the joints in some samples. A transition's two states share one mask."""
    mask_key, *shift_keys = jax.random.split(key, 3)
    masked = jax.random.bernoulli(mask_key, config.state_mask_chance, batch.reward.shape)

    def vary(observation: Observation, key: jax.Array) -> Observation:
        offsets = jax.random.randint(key, (*observation.rgb.shape[:2], 2), -config.shift_pad, config.shift_pad + 1)
        rgb = jax.vmap(jax.vmap(shift, (0, 0, None)), (0, 0, None))(observation.rgb, offsets, config.shift_pad)
        return Observation(rgb, mask_joints(observation.state, masked, config.frame_stack))

    return batch.replace(
        observation=vary(batch.observation, shift_keys[0]), next_observation=vary(batch.next_observation, shift_keys[1])
    )


def shift(image: jax.Array, offset: jax.Array, pad: int) -> jax.Array:
    """Move the window over `image` [H, W, C] by `offset` (rows, columns), at most `pad`, repeating the edges."""
    padded = jnp.pad(image, ((pad, pad), (pad, pad), (0, 0)), mode="edge")
    return jax.lax.dynamic_slice(padded, (pad + offset[0], pad + offset[1], 0), image.shape)


def mask_joints(state: jax.Array, masked: jax.Array, frames: int) -> jax.Array:
    """Zero all but the pelvis's pose in every frame of the `masked` [B] rows of `state` [B, F * D]."""
    size = state.shape[1] // frames
    is_joint = jnp.tile(jnp.arange(size) < size - _PELVIS_ENTRIES, frames)
    return jnp.where(masked[:, None] & is_joint, 0, state)
