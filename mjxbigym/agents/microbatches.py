"""Working on a batch in microbatches: to bound a GPU's memory, and to stay within a CPU's caches."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.types import Tree

_CPU_SAMPLES = 16
fitting_samples = jax.make_user_context(None)  # the most that fit the device's memory, if the whole batch does not


def accumulate_gradients(of_microbatch: Callable[[Any], Tree], rows: Any, max_size: int | None) -> Tree:
    """Sum `of_microbatch` over equal microbatches of `rows`, a pytree, with at most `max_size` rows each.

    By default an accelerator takes as many as fit its memory, and a CPU as many as fit its caches.
    """
    size = _microbatch_size(rows, max_size or fitting_samples.value or (_CPU_SAMPLES if on_cpu() else _count(rows)))
    if size == _count(rows):
        return of_microbatch(rows)
    # Interleaved, each microbatch is spread over all the devices that hold the batch.
    return _sum(of_microbatch, jax.tree.map(lambda x: x.reshape(size, -1, *x.shape[1:]).swapaxes(0, 1), rows))


def sum_microbatches(function: Callable[[Any], Tree], rows: Any, max_size: int) -> Tree:
    """`function(rows)` for a function that sums over its rows, computed on at most `max_size` rows at a time."""
    size = _microbatch_size(rows, max_size)
    if size == _count(rows):
        return function(rows)
    return _sum(function, jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), rows))


def map_microbatches(function: Callable[[jax.Array], jax.Array], rows: jax.Array, max_size: int) -> jax.Array:
    """`function(rows)`, computed on at most `max_size` rows at a time."""
    size = _microbatch_size(rows, max_size)
    if size == len(rows):
        return function(rows)
    results = jax.lax.map(function, rows.reshape(-1, size, *rows.shape[1:]))
    return results.reshape(len(rows), *results.shape[2:])


def _sum(function: Callable[[Any], Tree], microbatches: Any) -> Tree:
    function = jax.jit(function)  # so that it is traced once, although its shapes are needed first
    zeros = optax.tree.zeros_like(jax.eval_shape(function, jax.tree.map(lambda x: x[0], microbatches)))
    return jax.lax.scan(lambda total, rows: (optax.tree.add(total, function(rows)), None), zeros, microbatches)[0]


def _count(rows: Any) -> int:
    return len(jax.tree.leaves(rows)[0])


def _microbatch_size(rows: Any, max_size: int) -> int:
    count = _count(rows)
    return max(size for size in range(1, min(count, max_size) + 1) if count % size == 0)
