"""The matrix products of all networks, and the precision in which an update runs them.

Under `bfloat16`, activations and their gradients are bfloat16. Weights, their gradients, the statistics of a
normalisation, losses and optimisers stay float32. Acting is always float32.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from mjxbigym.runtime.hardware import on_cpu

PRECISIONS = ("float32", "bfloat16")
precision = jax.make_user_context("float32")  # `with precision(name):` applies to what is traced inside it


def as_activation(x: jax.Array) -> jax.Array:
    return x.astype(precision.value)


def stored(x: jax.Array, dtype: DTypeLike) -> jax.Array:
    """`x` as it is written to memory. After a plain cast, XLA may keep and read a float32 copy as well."""
    return jax.lax.optimization_barrier(x.astype(dtype))


def product(x: jax.Array, kernel: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    """[..., inputs] by [inputs, outputs]. With a kernel [S, inputs, outputs], each `x[s]` has its own."""
    if precision.value == "bfloat16":
        return _product(as_activation(x), kernel, bias)
    rows = x.reshape(*kernel.shape[:-2], -1, x.shape[-1])
    return _forward(as_activation(rows), kernel, bias)[0].reshape(*x.shape[:-1], -1)


def contract(subscripts: str, a: jax.Array, b: jax.Array, dtype: DTypeLike) -> jax.Array:
    """An `einsum` whose sums are float32, and whose result has this `dtype`."""
    # A CPU uses its bfloat16 instructions only for a float32 result. A GPU rounds the result as it writes it.
    return jnp.einsum(subscripts, a, b, preferred_element_type=jnp.float32 if on_cpu() else dtype).astype(dtype)


def matmul(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A `product` in the dtype of `x`, for code that has its own backward pass."""
    stack = "s" * (kernel.ndim - 2)
    return contract(f"{stack}...i,{stack}io->{stack}...o", x, kernel.astype(x.dtype), x.dtype)


def kernel_gradient(x: jax.Array, gradient: jax.Array, stacked: bool = False) -> jax.Array:
    """The float32 gradient of the kernel of a `product`, from its input and the gradient of its output."""
    stack = x.shape[:stacked]
    x, gradient = (rows.reshape(*stack, -1, rows.shape[-1]) for rows in (x, gradient))
    return contract("...ni,...no->...io", x, gradient, jnp.float32)


Operands = tuple[jax.Array, jax.Array, jax.Array | None]


def _forward(x: jax.Array, kernel: jax.Array, bias: jax.Array | None) -> tuple[jax.Array, Operands]:
    output = matmul(x, kernel)
    return output if bias is None else output + bias.astype(x.dtype), (x, kernel, bias)


def _backward(saved: Operands, gradient: jax.Array) -> Operands:
    x, kernel, bias = saved
    of_bias = None if bias is None else gradient.sum(range(x.ndim - 1), dtype=jnp.float32)
    return matmul(gradient, kernel.mT), kernel_gradient(x, gradient, kernel.ndim == 3), of_bias


# In bfloat16, JAX would round the weights' gradients too, and make a CPU's backward products float32.
_product = jax.custom_vjp(lambda *operands: _forward(*operands)[0])
_product.defvjp(_forward, _backward)


class Dense(nn.Module):
    """Flax's layer, in the update's precision."""

    features: int
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        return product(x, kernel, self.param("bias", self.bias_init, (self.features,)) if self.use_bias else None)


@jax.custom_vjp
def relu(x: jax.Array) -> jax.Array:
    """Its gradient needs only its output, so a GPU can apply it inside the convolution or product before it."""
    return jnp.maximum(x, 0)


def _rectify_and_keep(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    output = stored(jnp.maximum(x, 0), x.dtype)
    return output, output


relu.defvjp(_rectify_and_keep, lambda output, gradient: (jnp.where(output > 0, gradient, 0),))
