"""Several GRUs that step together, so that a GPU launches one kernel for all of them.

S is the number of GRUs, T of steps, and H of units. The backward pass is written out, because JAX's would store a
dozen arrays at each step, and add to the weights' gradients at each. This one stores the two products of a step,
computes its gates again, and finds each weight's gradient in one product at the end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.products import kernel_gradient, matmul, product, stored
from mjxbigym.runtime.hardware import on_cpu


class Weights(NamedTuple):
    """PyTorch's, for the reset gate, the update gate and the candidate. Flax's cell has fewer biases."""

    wi: jax.Array  # [H, 3H], of the input
    wh: jax.Array  # [H, 3H], of the state
    bi: jax.Array  # [3H]
    bh: jax.Array  # [3H]


class GRUWeights(nn.Module):
    """Declares the weights of one GRU, which start as PyTorch's do."""

    width: int

    @nn.compact
    def __call__(self) -> Weights:
        def uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return jax.random.uniform(key, shape, minval=-(self.width**-0.5), maxval=self.width**-0.5)

        kernels = [self.param(name, uniform, (self.width, 3 * self.width)) for name in ("wi", "wh")]
        biases = [self.param(name, uniform, (3 * self.width,)) for name in ("bi", "bh")]
        return Weights(*kernels, *biases)


def run_grus(inputs: jax.Array, weights: Weights) -> jax.Array:
    """The states [S, T, N, H] after each of `inputs` [S, T, N, H], from zero. The `weights` are stacked too."""
    return _recur(product(inputs, weights.wi), weights.wh, weights.bi, weights.bh)


Arrays = tuple[jax.Array, ...]


def _gates(multiplied: jax.Array, bias: jax.Array) -> Arrays:
    """The three gates' parts of a product [S, N, 3H]. The bias is float32, so they are too."""
    return tuple(jnp.split(multiplied + bias[:, None], 3, axis=-1))


def _advance(state: jax.Array, from_input: Arrays, from_state: Arrays) -> jax.Array:
    reset = nn.sigmoid(from_input[0] + from_state[0])
    update = nn.sigmoid(from_input[1] + from_state[1])
    candidate = nn.tanh(from_input[2] + reset * from_state[2])
    return candidate + update * (state - candidate)


def _scan(step: Callable[..., Any], start: jax.Array, sequences: Any, reverse: bool = False) -> Arrays:
    """On a GPU the loop is unrolled, which halves its launches and spares copying each step's results."""
    return jax.lax.scan(step, start, sequences, reverse=reverse, unroll=not on_cpu())[1]


def _forward(from_inputs: jax.Array, wh: jax.Array, bi: jax.Array, bh: jax.Array) -> tuple[jax.Array, Arrays]:
    # Without the barrier, XLA copies the states of separate passes side by side, to share a product among them.
    from_inputs, kernel = jax.lax.optimization_barrier((from_inputs, wh.astype(from_inputs.dtype)))

    def step(before: jax.Array, t: jax.Array) -> tuple[jax.Array, Arrays]:
        from_state = matmul(before, kernel)
        after = stored(_advance(before, _gates(from_inputs[:, t], bi), _gates(from_state, bh)), before.dtype)
        return after, (before, from_state, after)

    grus, steps, rows, _ = from_inputs.shape
    befores, from_states, afters = _scan(step, jnp.zeros((grus, rows, wh.shape[1]), kernel.dtype), jnp.arange(steps))
    return afters.swapaxes(0, 1), (befores, from_inputs, from_states, kernel, bi, bh)


def _backward(saved: Arrays, of_afters: jax.Array) -> Arrays:
    befores, from_inputs, from_states, kernel, bi, bh = saved
    # The barrier keeps XLA from storing the gates of the forward pass, and from making `of_afters` anew at each step.
    bi, bh, of_afters = jax.lax.optimization_barrier((bi, bh, of_afters))

    def step(of_later_steps: jax.Array, current: Arrays) -> tuple[jax.Array, Arrays]:
        t, before, from_state = current
        _, pull_back = jax.vjp(_advance, before, _gates(from_inputs[:, t], bi), _gates(from_state, bh))
        direct, by_input, by_state = pull_back(of_later_steps.astype(jnp.float32) + of_afters[:, t])
        # The two products have the same gradient in the first two gates. The barrier has it computed only once.
        parts = [part.astype(kernel.dtype) for part in (direct, *by_input, by_state[2])]
        direct, reset, update, *candidates = jax.lax.optimization_barrier(parts)
        of_input, of_state = (jnp.concatenate([reset, update, candidate], axis=-1) for candidate in candidates)
        return direct + matmul(of_state, kernel.mT), (of_input, of_state)

    by_step = _scan(step, jnp.zeros_like(befores[0]), (jnp.arange(len(befores)), befores, from_states), reverse=True)
    of_inputs, of_states = (gradient.swapaxes(0, 1) for gradient in by_step)
    of_bi, of_bh = (gradient.sum((1, 2), dtype=jnp.float32) for gradient in (of_inputs, of_states))
    return of_inputs, kernel_gradient(befores.swapaxes(0, 1), of_states, stacked=True), of_bi, of_bh


_recur = jax.custom_vjp(lambda *operands: _forward(*operands)[0])
_recur.defvjp(_forward, _backward)
