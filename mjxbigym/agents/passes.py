"""A batch's gradient, taken a part at a time to bound the memory."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from mjxbigym.types import Tree


def sum_over_parts(of_part: Callable[[Any], Tree], rows: Any, most: int | None) -> Tree:
    """Of equal parts of `rows`, a pytree, with at `most` so many each. By default a CPU's fit its caches."""
    samples = len(jax.tree.leaves(rows)[0])
    most = most or (16 if jax.default_backend() == "cpu" else 128)
    size = max(n for n in range(1, min(samples, most) + 1) if samples % n == 0)
    if size == samples:
        return of_part(rows)
    # Parts interleave, so that each is spread over all the devices that hold the batch.
    parts = jax.tree.map(lambda field: field.reshape(size, -1, *field.shape[1:]).swapaxes(0, 1), rows)
    of_part = jax.jit(of_part)  # so that it is traced once, although its shapes are needed first
    zeros = optax.tree.zeros_like(jax.eval_shape(of_part, jax.tree.map(lambda field: field[0], parts)))
    return jax.lax.scan(lambda total, part: (optax.tree.add(total, of_part(part)), None), zeros, parts)[0]
