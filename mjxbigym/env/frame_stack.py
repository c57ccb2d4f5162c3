"""Frame stacks. Frames are joined along the last axis, oldest first, and an episode's first frame is repeated."""

import jax
import jax.numpy as jnp

from mjxbigym.types import Observation, select


def push_frame(stack: Observation, obs: Observation, fresh: jax.Array) -> Observation:
    """Add `obs` to `stack` and drop its oldest frame. Rows that are `fresh` [N] are filled with `obs`."""

    def push(old: jax.Array, new: jax.Array) -> jax.Array:
        width = new.shape[-1]
        return select(fresh, jnp.tile(new, old.shape[-1] // width), jnp.concatenate([old[..., width:], new], axis=-1))

    return jax.tree.map(push, stack, obs)


def gather_frames(frames: Observation, rows: jax.Array, shift: jax.Array) -> Observation:
    """Stack the `rows` [B, F] of stored `frames`, in one gather. The images move by `shift` [B, camera, 2].

    A shift is down and to the right. Where the shifted window leaves an image, its edge is repeated.
    """
    _, cameras, height, width, _ = frames.rgb.shape
    y = jnp.clip(shift[..., :1] + jnp.arange(height), 0, height - 1)
    x = jnp.clip(shift[..., 1:] + jnp.arange(width), 0, width - 1)
    camera = jnp.arange(cameras)[:, None, None, None]
    where = rows[:, None, None, None], camera, y[..., None, None], x[..., None, :, None]

    def gather(images: jax.Array) -> jax.Array:
        return jax.lax.collapse(images.at[where].get(mode="promise_in_bounds", wrap_negative_indices=False), 4)

    rgb, depth = jax.tree.map(gather, (frames.rgb, frames.depth))
    return Observation(rgb, jax.lax.collapse(frames.state[rows], 1), depth)
