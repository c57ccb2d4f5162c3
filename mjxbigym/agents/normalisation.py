"""Layer normalisation, with the activation that follows it."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.products import as_activation, stored

Activation = Callable[[jax.Array], jax.Array]
Arrays = tuple[jax.Array, ...]
_EPSILON = 1e-5  # PyTorch's
_row_mean = partial(jnp.mean, axis=-1, keepdims=True)


class LayerNorm(nn.Module):
    """It computes in float32. For the backward pass it stores only its input and two numbers for each row."""

    then: Activation = lambda x: x

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return _normalise(self.then, as_activation(x), scale, bias)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise(then: Activation, x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    """Where no gradient is taken, nothing is stored, and a GPU does all this in one kernel."""
    exact = x.astype(jnp.float32)
    centred = exact - _row_mean(exact)
    standard = centred * jax.lax.rsqrt(_row_mean(centred**2) + _EPSILON)
    return then(standard * scale + bias).astype(x.dtype)


def _forward(then: Activation, x: jax.Array, scale: jax.Array, bias: jax.Array) -> tuple[jax.Array, Arrays]:
    exact = x.astype(jnp.float32)
    mean = _row_mean(exact)
    inverse_std = jax.lax.rsqrt(jnp.maximum(_row_mean(exact**2) - mean**2, 0) + _EPSILON)
    output = then((exact - mean) * inverse_std * scale + bias)
    return output.astype(x.dtype), (x, mean, inverse_std, scale, bias)


def _backward(then: Activation, saved: Arrays, gradient: jax.Array) -> Arrays:
    # The barrier keeps XLA from storing what the forward pass made of them, which is slower than making it again.
    (x, mean, inverse_std, scale, bias), gradient = jax.lax.optimization_barrier((saved, gradient))
    standard = (x - mean) * inverse_std
    (gradient,) = jax.vjp(then, standard * scale + bias)[1](gradient.astype(jnp.float32))
    of_standard = gradient * scale
    of_x = inverse_std * (of_standard - _row_mean(of_standard) - standard * _row_mean(of_standard * standard))
    rows = range(x.ndim - 1)
    return stored(of_x, x.dtype), (gradient * standard).sum(rows), gradient.sum(rows)


_normalise.defvjp(_forward, _backward)
