"""A 2-D convolution that is fast on a CPU too.

A GPU runs cuDNN's. On a CPU, XLA's own gradients are several times slower than its matrix products, so there all three
passes are products, on as many images at a time as keep their patches in the caches.
"""

from functools import partial

import jax
import jax.numpy as jnp

from mjxbigym.agents.microbatches import map_microbatches, sum_microbatches
from mjxbigym.agents.products import as_activation, contract
from mjxbigym.runtime.hardware import on_cpu

_CACHED_ENTRIES = 1_400_000


def convolve(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> jax.Array:
    """Square images [B, H, H, inputs], with a `border` of zeros, by a square `kernel` [K, K, inputs, outputs]."""
    if on_cpu():
        return _over_patches(as_activation(x), kernel, stride, border)
    return jax.lax.conv_general_dilated(
        as_activation(x),
        as_activation(kernel),
        window_strides=(stride, stride),
        padding=[(border, border)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def _patches(x: jax.Array, taps: int, stride: int, border: int) -> jax.Array:
    """[B, h, w, taps * taps * inputs]. They are joined from runs of `stride` pixels, which lie together in memory."""
    batch, size, _, inputs = x.shape
    count = (size + 2 * border - taps) // stride + 1
    blocks = count + (taps - 1) // stride
    padded = _pad_images(x, border, blocks * stride - size - border)
    runs = padded.reshape(batch, blocks, stride, blocks, stride * inputs)

    def run(row: int, column: int) -> jax.Array:
        top, left = row // stride, column // stride
        return runs[:, top : top + count, row % stride, left : left + count, : (taps - column) * inputs]

    return jnp.concatenate([run(row, column) for row in range(taps) for column in range(0, taps, stride)], axis=-1)


def _pad_images(x: jax.Array, before: int, after: int) -> jax.Array:
    """A negative margin crops."""
    margin, none = (before, after, 0), (0, 0, 0)
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [none, margin, margin, none])


def _images_at_once(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> int:
    places = (x.shape[1] + 2 * border - len(kernel)) // stride + 1
    return max(_CACHED_ENTRIES // (places**2 * kernel[..., 0].size), 1)


def _forward(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> jax.Array:
    matrix = kernel.astype(x.dtype).reshape(-1, kernel.shape[-1])

    def of_images(x: jax.Array) -> jax.Array:
        return contract("bhwi,io->bhwo", _patches(x, len(kernel), stride, border), matrix, x.dtype)

    return map_microbatches(of_images, x, _images_at_once(x, kernel, stride, border))


def _backward(
    stride: int, border: int, saved: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    at_once = _images_at_once(x, kernel, stride, border)
    of_input = partial(_input_gradient, kernel=kernel, size=x.shape[1], stride=stride, border=border)
    of_kernel = partial(_kernel_gradient, taps=len(kernel), stride=stride, border=border)
    by_output = sum_microbatches(of_kernel, (x, gradient), at_once)
    return map_microbatches(of_input, gradient, at_once), by_output.T.reshape(kernel.shape)


_over_patches = jax.custom_vjp(_forward, nondiff_argnums=(2, 3))
_over_patches.defvjp(lambda x, kernel, *settings: (_forward(x, kernel, *settings), (x, kernel)), _backward)


def _kernel_gradient(rows: tuple[jax.Array, jax.Array], taps: int, stride: int, border: int) -> jax.Array:
    """[outputs, taps * taps * inputs], from the images and the gradient of their output."""
    x, gradient = rows
    # One factor has to be transposed in memory. The barriers make it the gradient, which is far smaller.
    by_output = jax.lax.optimization_barrier(gradient.reshape(-1, gradient.shape[-1]).T)
    by_place = _patches(x, taps, stride, border).reshape(by_output.shape[1], -1)
    return jax.lax.optimization_barrier(contract("on,ni->oi", by_output, by_place, jnp.float32))


def _input_gradient(gradient: jax.Array, kernel: jax.Array, size: int, stride: int, border: int) -> jax.Array:
    """Each block of stride x stride input pixels is found at once, as channels."""
    inputs, outputs = kernel.shape[2:]
    reach = -(-len(kernel) // stride)  # the blocks that a kernel covers along each side
    kernel = jnp.pad(kernel, [(0, reach * stride - len(kernel))] * 2 + [(0, 0)] * 2).astype(gradient.dtype)
    by_block = kernel.reshape(reach, stride, reach, stride, inputs, outputs).swapaxes(1, 2).reshape(-1, outputs)
    shares = contract("bhwo,io->bhwi", gradient, by_block, jnp.float32).reshape(*gradient.shape[:3], reach, reach, -1)

    def shifted(row: int, column: int) -> jax.Array:
        margins = (0, 0), (row, reach - 1 - row), (column, reach - 1 - column), (0, 0)
        return jnp.pad(shares[:, :, :, row, column], margins)

    blocks = sum((shifted(row, column) for row in range(reach) for column in range(reach)), jnp.zeros(()))
    batch, count = blocks.shape[:2]
    pixels = blocks.reshape(batch, count, count, stride, -1).swapaxes(2, 3).reshape(batch, count * stride, -1, inputs)
    return _pad_images(pixels, -border, size + border - count * stride).astype(gradient.dtype)
