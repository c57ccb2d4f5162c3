"""Coarse-to-fine discretisation. Each level splits an entry's interval into bins and zooms into one of them."""

import jax
import jax.numpy as jnp


def zoom(centre: jax.Array, chosen: jax.Array, level: int, bins: int) -> jax.Array:
    """The centre of bin `chosen` within the interval round `centre`. Level 0 is [-1, 1]."""
    return centre + (chosen - (bins - 1) / 2) * (2 / bins ** (level + 1))


def encode(action: jax.Array, levels: int, bins: int) -> tuple[jax.Array, jax.Array]:
    """For actions [B, ...]: each level's bin, and the centre that the critic is given there. Both are [B, L, ...]."""
    centre = jnp.zeros_like(action)
    path = []
    for level in range(levels):
        width = 2 / bins ** (level + 1)
        chosen = jnp.clip(jnp.floor((action - centre) / width + bins / 2), 0, bins - 1).astype(jnp.int32)
        path.append((chosen, centre))
        centre = zoom(centre, chosen, level, bins)
    chosen_bins, centres = zip(*path, strict=True)
    return jnp.stack(chosen_bins, axis=1), jnp.stack(centres, axis=1)
