"""The image encoder: a small convolutional network for each camera."""

import math
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

LayerNorm = partial(nn.LayerNorm, epsilon=1e-5)  # PyTorch's epsilon; Flax's default is ten times smaller


class Encoder(nn.Module):
    channels: Sequence[int]

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        """uint8 [B, camera, H, W, 3F] to features [B, camera * h * w * channels]. Cameras share no weights."""
        views = [_ViewEncoder(self.channels, name=f"view{view}")(rgb[:, view]) for view in range(rgb.shape[1])]
        return jnp.concatenate(views, axis=1)


class _ViewEncoder(nn.Module):
    channels: Sequence[int]

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        x = rgb / 255 - 0.5
        for layer, width in enumerate(self.channels):
            init = nn.initializers.orthogonal(math.sqrt(2))
            x = nn.Conv(width, (4, 4), strides=2, padding=1, kernel_init=init, name=f"conv{layer}")(x)
            x = nn.silu(LayerNorm(name=f"norm{layer}")(x))
        return x.reshape(len(x), -1)
