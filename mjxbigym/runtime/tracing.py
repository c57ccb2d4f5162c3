"""Making our functions give the same results under a user's JAX options, under `vmap` and at any batch size."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp


@contextlib.contextmanager
def default_options() -> Iterator[None]:
    """Run with JAX's default types and broadcasting, whatever the user has set. It also works as a decorator."""
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
    ):
        yield


def merge_axes(tree: Any) -> Any:
    """Merge the first two axes of every array."""
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree)


def split_axis(tree: Any, count: int) -> Any:
    """Split the first axis of every array into `count` equal parts."""
    return jax.tree.map(lambda leaf: leaf.reshape(count, len(leaf) // count, *leaf.shape[1:]), tree)


def map_in_groups(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """Compute `function(rows)` on exactly `size` rows at a time, repeating the last row to fill the last group.

    A CPU chooses its kernels by the batch's size, and they round differently. In groups, that size changes no bit.
    """
    count = len(jax.tree.leaves(rows)[0])
    groups = -(-count // size)
    if spare := groups * size - count:
        rows = jax.tree.map(lambda leaf: jnp.concatenate([leaf, jnp.repeat(leaf[-1:], spare, axis=0)]), rows)

    def of_group(group: Any) -> Any:
        """The barriers keep XLA from fusing a lone group with what is around it."""
        return jax.lax.optimization_barrier(function(jax.lax.optimization_barrier(group)))

    return jax.tree.map(lambda leaf: leaf[:count], merge_axes(jax.lax.map(of_group, split_axis(rows, groups))))


def vmap_as_one_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function of independent rows, so that `vmap` calls it once on all the rows of all its copies.

    That is how engines and renderers that call C, Warp or OpenGL can be mapped at all.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    @default_options()
    def call_once(count: int, is_mapped: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def with_copies(mapped: bool, leaf: jax.Array) -> jax.Array:
            return leaf if mapped else jnp.broadcast_to(leaf, (count, *leaf.shape))

        results = wrapped(*merge_axes(jax.tree.map(with_copies, is_mapped, list(arguments))))
        return split_axis(results, count), jax.tree.map(lambda _: True, results)

    return wrapped
