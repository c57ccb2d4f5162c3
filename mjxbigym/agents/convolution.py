"""A 2-D convolution that is fast on a CPU too.

A GPU runs cuDNN's. On a CPU, XLA's own gradients are several times slower than its matrix products, so there all three
passes are products, on as many images at a time as keep their patches in the caches.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.microbatches import map_microbatches, sum_microbatches
from mjxbigym.agents.products import as_activation, contract
from mjxbigym.runtime.hardware import on_cpu

_CACHED_ENTRIES = 1_400_000


def convolve(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> jax.Array:
    """Convolve images [B, H, W, inputs], given a `border` of zeros, with a `kernel` [K, K, inputs, outputs]."""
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
    batch, *sizes, inputs = x.shape
    counts = _output_sizes(sizes, taps, stride, border)
    blocks = counts + (taps - 1) // stride
    padded = _pad_images(x, border, blocks * stride - sizes - border)
    runs = padded.reshape(batch, blocks[0], stride, blocks[1], stride * inputs)

    def run(row: int, column: int) -> jax.Array:
        top, left = row // stride, column // stride
        return runs[:, top : top + counts[0], row % stride, left : left + counts[1], : (taps - column) * inputs]

    return jnp.concatenate([run(row, column) for row in range(taps) for column in range(0, taps, stride)], axis=-1)


def _output_sizes(sizes: Sequence[int], taps: int, stride: int, border: int) -> np.ndarray:
    return (np.array(sizes) + 2 * border - taps) // stride + 1


def _pad_images(x: jax.Array, before: int, after: np.ndarray) -> jax.Array:
    """`after` has the margins below and to the right. A negative margin crops."""
    margins = [(before, margin, 0) for margin in after.tolist()]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *margins, (0, 0, 0)])


def _images_at_once(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> int:
    places = int(_output_sizes(x.shape[1:3], len(kernel), stride, border).prod())
    return max(_CACHED_ENTRIES // (places * kernel[..., 0].size), 1)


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
    of_input = partial(_input_gradient, kernel=kernel, sizes=x.shape[1:3], stride=stride, border=border)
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


def _input_gradient(
    gradient: jax.Array, kernel: jax.Array, sizes: Sequence[int], stride: int, border: int
) -> jax.Array:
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
    batch, down, across, _ = blocks.shape
    pixels = blocks.reshape(batch, down, across, stride, -1).swapaxes(2, 3).reshape(batch, down * stride, -1, inputs)
    return _pad_images(pixels, -border, np.subtract(sizes, pixels.shape[1:3]) + border).astype(gradient.dtype)
