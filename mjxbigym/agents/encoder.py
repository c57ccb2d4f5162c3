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
            x = _Halving(width, name=f"conv{layer}")(x)
            x = nn.silu(LayerNorm(name=f"norm{layer}")(x))
        return x.reshape(len(x), -1)


class _Halving(nn.Module):
    """A 4 x 4 convolution with stride 2 and a border of one zero."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.orthogonal(math.sqrt(2)), (4, 4, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        # Inside a loop, XLA's CPU backend computes a convolution's weight gradient by a naive and far slower routine.
        return jax.lax.platform_dependent(x, kernel, cpu=_multiply_patches, default=_convolve) + bias


def _convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jax.lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _multiply_patches(x: jax.Array, kernel: jax.Array) -> jax.Array:
    batch, height, width, _ = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1 - height % 2), (1, 1 - width % 2), (0, 0)))
    blocks = padded.reshape(batch, height // 2 + 1, 2, width // 2 + 1, -1)  # 2 x 2 pixels; a patch is four of these
    halves = slice(None, -1), slice(1, None)
    patches = jnp.concatenate(
        [blocks[:, rows, row, columns] for rows in halves for row in (0, 1) for columns in halves], -1
    )
    return patches @ kernel.reshape(-1, kernel.shape[-1])
