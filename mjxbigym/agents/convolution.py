"""A 2-D convolution that is fast on a CPU too.

XLA's CPU backend is fast only on NHWC by HWIO, and inside a loop it computes JAX's usual gradients by a naive routine.
There, both gradients are therefore written as convolutions in that layout.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.agents.products import precision

_slide = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def convolve(x: jax.Array, kernel: jax.Array, stride: int, border: int) -> jax.Array:
    """Square pictures [B, H, H, inputs], with a `border` of zeros, by a square `kernel` [K, K, inputs, outputs]."""
    return _convolve(x, kernel, stride, border, precision.value)


def _forward(x: jax.Array, kernel: jax.Array, stride: int, border: int, dtype: str) -> jax.Array:
    return _slide(x.astype(dtype), kernel.astype(dtype), (stride, stride), [(border, border)] * 2).astype(jnp.float32)


def _backward(stride: int, border: int, dtype: str, saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> Any:
    def on_cpu(*operands: jax.Array) -> tuple[jax.Array, ...]:
        x, kernel, gradient = (operand.astype(dtype) for operand in operands)
        return tuple(jnp.float32(of(x, kernel, gradient, stride, border)) for of in (_input_gradient, _kernel_gradient))

    def usual(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> tuple[jax.Array, ...]:
        return jax.vjp(lambda x, kernel: _forward(x, kernel, stride, border, dtype), x, kernel)[1](gradient)

    return jax.lax.platform_dependent(*saved, gradient, cpu=on_cpu, default=usual)


_convolve = jax.custom_vjp(_forward, nondiff_argnums=(2, 3, 4))
_convolve.defvjp(lambda x, kernel, *settings: (_forward(x, kernel, *settings), (x, kernel)), _backward)


def _kernel_gradient(x: jax.Array, kernel: jax.Array, gradient: jax.Array, stride: int, border: int) -> jax.Array:
    """The gradient slides over the input, with the batch as their channels. The barrier keeps the transposes."""
    x, gradient = jax.lax.optimization_barrier((x.transpose(3, 1, 2, 0), gradient.transpose(1, 2, 0, 3)))
    slid = _slide(x, gradient, (1, 1), [(border, border)] * 2, rhs_dilation=(stride, stride))
    return slid[:, : len(kernel), : len(kernel)].transpose(1, 2, 0, 3)


def _input_gradient(x: jax.Array, kernel: jax.Array, gradient: jax.Array, stride: int, border: int) -> jax.Array:
    """Each block of stride x stride input pixels is found at once, as channels."""
    taps, (batch, size, _, inputs) = -(-len(kernel) // stride), x.shape
    kernel = jnp.pad(kernel, [(0, taps * stride - len(kernel))] * 2 + [(0, 0)] * 2)
    by_block = kernel.reshape(taps, stride, taps, stride, inputs, -1)[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
    blocks = _slide(gradient, by_block.reshape(taps, taps, -1, stride**2 * inputs), (1, 1), [(taps - 1, taps - 1)] * 2)
    count = blocks.shape[1]
    pixels = blocks.reshape(batch, count, count, stride, -1).swapaxes(2, 3).reshape(batch, count * stride, -1, inputs)
    crop = -border, size + border - count * stride, 0
    return jax.lax.pad(pixels, jnp.zeros((), pixels.dtype), [(0, 0, 0), crop, crop, (0, 0, 0)])
