"""The devices that a job uses, and spreading a batch over them."""

import functools
import os
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from mjxbigym.errors import UserError, check_choice, check_count
from mjxbigym.types import Tree

PLATFORMS = ("auto", "cpu", "gpu", "tpu")
_BY_ROW = PartitionSpec("rows")
_WHOLE = PartitionSpec()


def check_platform(platform: str) -> None:
    """JAX falls back to the CPU when an accelerator fails to start. A job that asked for one must not."""
    check_choice("platform", platform, PLATFORMS)
    if platform not in ("auto", found := jax.default_backend()):
        remedies = {"cpu": "Set JAX_PLATFORMS=cpu.", "gpu": "Install the cuda extra, and check nvidia-smi."}
        raise UserError(
            f"platform={platform}, but JAX runs on the {found.upper()}. {remedies.get(platform, '')}".strip()
        )


_first_process = functools.cache(os.getpid)  # a forked child inherits its parent's answer


def check_not_forked() -> None:
    """JAX's threads do not survive a fork, so a child of a process that has used them would hang."""
    if _first_process() != os.getpid():
        raise UserError(
            "This process was forked from one that had started JAX, and would hang. Use make_gym_vector, which is one "
            'batch, or start processes by spawning, as with vector_kwargs={"context": "spawn"} in gymnasium.make_vec.'
        )


class Devices:
    """The first `count` that the job can see. With one, every method leaves its argument as it is."""

    def __init__(self, count: int = 1):
        check_count("devices", count)
        if count > jax.local_device_count():
            raise UserError(f"devices={count}, but this job can see only {jax.local_device_count()}.")
        self.count = count
        self._mesh = Mesh(np.array(jax.local_devices()[:count]), ("rows",), axis_types=(AxisType.Auto,))

    def check_shares(self, name: str, rows: int) -> None:
        if rows % self.count:
            raise UserError(f"{name} must be a multiple of devices={self.count}, but is {rows}.")

    def split(self, function: Callable[..., Tree]) -> Callable[..., Tree]:
        """Have each device call `function` on its own rows of the arguments."""
        if self.count == 1:
            return function
        return jax.shard_map(function, mesh=self._mesh, in_specs=_BY_ROW, out_specs=_BY_ROW, check_vma=False)

    def by_row(self, tree: Tree) -> Tree:
        return self._place(tree, _BY_ROW)

    def replicate(self, tree: Tree) -> Tree:
        return self._place(tree, _WHOLE)

    def _place(self, tree: Tree, spec: PartitionSpec) -> Tree:
        if self.count == 1:
            return tree
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
        return (jax.lax.with_sharding_constraint if traced else jax.device_put)(tree, NamedSharding(self._mesh, spec))
