"""The image encoder: a small convolutional network for each camera."""

import math
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from mjxbigym.agents.convolution import convolve
from mjxbigym.agents.microbatches import map_microbatches
from mjxbigym.agents.products import as_activation, relu
from mjxbigym.errors import UserError
from mjxbigym.runtime.hardware import on_cpu

Activation = Callable[[jax.Array, int], jax.Array]  # what follows a convolution, given the number of its layer
_CPU_BYTES = 1_360_000  # of images that a CPU encodes at a time, so that their activations stay in its caches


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
    activate: Activation = lambda x, _: relu(x)

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        """Map uint8 [B, camera, H, W, channel] to features [B, camera * h * w * channels]. Cameras share no weights."""
        if not rgb.shape[1]:  # with no cameras, a constant keeps the layers that follow well defined
            return jnp.ones((len(rgb), 1))
        return jnp.concatenate([self._encode(rgb, view) for view in range(rgb.shape[1])], axis=1)

    @nn.nowrap
    def _encode(self, rgb: jax.Array, view: int) -> jax.Array:
        network = _ViewEncoder(self.channels, self.first_stride, self.activate, name=f"view{view}")
        if self.is_initializing() or not on_cpu():
            return network(rgb[:, view])
        unbound, weights = network.unbind()
        keep = jax.checkpoint_policies.save_only_these_names("convolved")
        encode = jax.checkpoint(lambda rgb: unbound.apply(weights, rgb[:, view]), prevent_cse=False, policy=keep)
        return map_microbatches(encode, rgb, max(_CPU_BYTES // math.prod(rgb.shape[2:]), 1))


class _ViewEncoder(nn.Module):
    channels: Sequence[int]
    first_stride: int
    activate: Activation

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        x = rgb / 255 - 0.5
        for layer, width in enumerate(self.channels):
            stride = self.first_stride if layer == 0 else 2
            if min(x.shape[1:3]) < stride:
                raise UserError("The images are too small for the encoder. Raise image_size, or give it fewer layers.")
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
        convolved = convolve(x, kernel, self.stride, border=2 - self.stride // 2)
        return as_activation(checkpoint_name(convolved, "convolved") + bias)
