"""The image encoder: a small convolutional network for each camera."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.convolution import convolve
from mjxbigym.errors import UserError

LayerNorm = partial(nn.LayerNorm, epsilon=1e-5)  # PyTorch's epsilon; Flax's default is ten times smaller
Activation = Callable[[jax.Array, int], jax.Array]  # what follows a convolution, given the number of its layer


def check_encoder(channels: Sequence[int], first_stride: int) -> None:
    if first_stride not in (2, 4):
        raise UserError(f"agent.encoder_stride must be 2 or 4, not {first_stride}.")
    most = 6 if first_stride == 2 else 5  # more would halve a single pixel
    if not 1 <= len(channels) <= most or min(channels) < 1:
        raise UserError(f"agent.encoder_channels takes 1 to {most} positive widths, not {channels}.")


class Encoder(nn.Module):
    """Layers of 4 x 4 kernels with stride 2. The first may have stride 4, which still reads every pixel."""

    channels: Sequence[int]
    first_stride: int
    activate: Activation = lambda x, _: nn.relu(x)

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        """uint8 [B, camera, H, W, 3F] to features [B, camera * h * w * channels]. Cameras share no weights."""
        network = partial(_ViewEncoder, self.channels, self.first_stride, self.activate)
        return jnp.concatenate([network(name=f"view{view}")(rgb[:, view]) for view in range(rgb.shape[1])], axis=1)


class _ViewEncoder(nn.Module):
    channels: Sequence[int]
    first_stride: int
    activate: Activation

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        x = rgb / 255 - 0.5
        for layer, width in enumerate(self.channels):
            stride = self.first_stride if layer == 0 else 2
            x = self.activate(_Convolution(width, stride, name=f"conv{layer}")(x), layer)
        return x.reshape(len(x), -1)


class _Convolution(nn.Module):
    """A 4 x 4 kernel. At stride 2 the input has a border of one zero, and at stride 4 none."""

    width: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.orthogonal(math.sqrt(2)), (4, 4, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return bias + convolve(x, kernel, self.stride, border=2 - self.stride // 2)
