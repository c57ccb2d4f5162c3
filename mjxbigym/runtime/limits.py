"""Refusing a size that cannot fit, before anything is made for it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import psutil

from mjxbigym.errors import UserError


class Need(NamedTuple):
    """The least memory that something takes."""

    what: str
    bytes: float
    remedy: str


def bytes_of(tree: Any) -> int:
    """Add up the bytes of a pytree of arrays, or of their shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype"))


def check_fit(needs: Iterable[Need], on_host: bool = False) -> None:
    """Refuse `needs` that together exceed the memory of JAX's device, or of the host. The largest is named."""
    needs = list(needs)
    device = jax.local_devices()[0]
    own_memory = None if on_host else (device.memory_stats() or {}).get("bytes_limit")
    memory = own_memory or psutil.virtual_memory().total
    if (total := sum(need.bytes for need in needs)) > memory:
        largest = max(needs, key=lambda need: need.bytes)
        raise UserError(
            f"This needs at least {total / 1e9:,.1f} GB, of which {largest.bytes / 1e9:,.1f} are for {largest.what}, "
            f"but the {device.platform.upper() if own_memory else 'machine'} has {memory / 1e9:.1f}. {largest.remedy}"
        )
