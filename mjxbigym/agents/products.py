"""The matrix products of all networks, in float32 or with their factors rounded to bfloat16.

Sums, weights, optimisers and losses are always float32, and so is acting.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

PRECISIONS = ("float32", "bfloat16")
precision = jax.make_user_context("float32")  # `with precision(name):` applies to what is traced inside it


def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[..., inputs] by [inputs, outputs]."""
    multiply = _rounded_product if precision.value == "bfloat16" else jnp.matmul
    return multiply(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], kernel.shape[1])


Dense = partial(nn.Dense, dot_general=lambda x, kernel, *_, **__: product(x, kernel))


def _multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


# Left to JAX, the backward products would have one float32 factor, and gain nothing.
_rounded_product = jax.custom_vjp(_multiply)
_rounded_product.defvjp(
    lambda x, kernel: (_multiply(x, kernel), (x.astype(jnp.bfloat16), kernel)),
    lambda saved, gradient: (_multiply(gradient, saved[1].T), _multiply(saved[0].T, gradient)),
)
