"""A run's checkpoints: the policy's weights, the units it was trained in, and the budget spent. Orbax lives here."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from mjxbigym.errors import UserError
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.identity import digest
from mjxbigym.types import Normalizer, Weights

FORMAT_VERSION = 1


class Checkpoints:
    """Numbered by the budget spent, in its own unit. All are kept, and each is complete or absent."""

    def __init__(self, run_folder: Path, writable: bool = False):
        self._folder = run_folder.resolve() / "checkpoints"
        logging.getLogger("absl").addFilter(_is_news)
        options = ocp.CheckpointManagerOptions(
            read_only=not writable,
            create=writable,
            cleanup_tmp_directories=writable,
            enable_async_checkpointing=False,
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._manager.close()

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def digest(self, step: int) -> str:
        """It tells one save from another without reading the weights, since Orbax names their files at random."""
        return digest(sorted(path.name for path in self._folder.glob(f"{step}/policy/**/d/[!.]*")))

    def save(self, budget: Budget, weights: Weights) -> None:
        # Host arrays carry no device or sharding, so they load on any machine.
        policy = jax.device_get({"params": weights.params, "scaling": asdict(weights.normalizer)})
        about = {"format_version": FORMAT_VERSION, "budget": asdict(budget)}
        items = ocp.args.Composite(policy=ocp.args.StandardSave(policy), about=ocp.args.JsonSave(about))
        try:
            self._manager.save(budget.spent, args=items)
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            raise UserError(
                f"Could not save the checkpoint {self._folder / str(budget.spent)}. Earlier ones are intact. "
                "Check the free space and the folder's permissions, and repeat the command."
            ) from error

    def load(self, step: int) -> Weights:
        items = self._restore(step, policy=ocp.args.StandardRestore())
        policy = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)), items["policy"])
        return Weights(policy["params"], Normalizer(**policy["scaling"]))

    def budget(self, step: int) -> Budget:
        """Return what had been spent by this checkpoint."""
        return Budget(**self._restore(step)["about"]["budget"])

    def _restore(self, step: int, **wanted: Any) -> Any:
        try:
            items = self._manager.restore(step, args=ocp.args.Composite(about=ocp.args.JsonRestore(), **wanted))
        except Exception as error:  # TensorStore reports damage as a bare Exception
            raise UserError(
                f"The checkpoint {self._folder / str(step)} is corrupt or incomplete. "
                "Copy it again from where it was made."
            ) from error
        if (version := items["about"]["format_version"]) > FORMAT_VERSION:
            raise UserError(f"{self._folder} was written by a newer mjxbigym (format {version}). Upgrade to read it.")
        return items


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns twice of every folder that it is asked to open for reading only."""
    return not str(record.msg).startswith(("CheckpointManagerOptions.read_only", "Given directory is read only"))


def saved_steps(run_folder: Path) -> list[int]:
    with Checkpoints(run_folder) as checkpoints:
        return checkpoints.steps()


def choose_step(run_folder: Path, wanted: int | None) -> int:
    """Check that the run has the `wanted` checkpoint. If none is named, choose its last."""
    steps = saved_steps(run_folder)
    if (step := max(steps, default=0) if wanted is None else wanted) not in steps:
        raise UserError(f"{run_folder} has no checkpoint {step}. It has: {', '.join(map(str, steps)) or 'none'}.")
    return step


def load_weights(run_folder: Path, step: int | None = None) -> Weights:
    """Load one checkpoint, which is the last unless `step` is given."""
    with Checkpoints(run_folder) as checkpoints:
        return checkpoints.load(checkpoints.steps()[-1] if step is None else step)
