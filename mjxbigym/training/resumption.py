"""Saving all that a run needs to continue exactly, in its `resume` folder.

`state.npz` is replaced whole at each save. The frames that an online run has collected are saved only once, in the
`frames-<n>.npz` files that it lists. Those of demonstrations are not saved, but drawn again.
"""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.files import UNREADABLE_ARCHIVE, replacing
from mjxbigym.replay import Replay
from mjxbigym.training.learning import Loop

FORMAT_VERSION = 1
_BLOCK = 128  # frames moved at a time; one shape needs one compilation


@dataclass(frozen=True)
class Progress:
    """How far a run had got. What lies beyond it in the run's other files is discarded on resuming."""

    interactions: int
    updates: int = 0
    episodes: int = 0  # kept so far
    metrics_bytes: int = 0
    seconds: float = 0.0


class Resumption:
    def __init__(self, run_folder: Path):
        self._folder = run_folder / "resume"
        self._state = self._folder / "state.npz"
        self._frames: dict[str, list[int]] = {}  # by file: the rows that each lane had written when it was made

    def exists(self) -> bool:
        return self._state.exists()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def save(self, loop: Loop, progress: Progress) -> None:
        """Nothing that the previous save needs is touched until this one is complete."""
        if loop.replay.lanes:
            self._save_new_frames(loop)
        about = {"format_version": FORMAT_VERSION, "progress": asdict(progress), "frames": self._frames}
        arrays: dict[str, Any] = {name: _to_host(leaf) for name, leaf in _named(_without_frames(loop)).items()}
        with replacing(self._state) as partial:
            np.savez(partial, about=json.dumps(about), **arrays)
        for path in self._folder.iterdir():
            if path != self._state and path.name not in self._frames:
                path.unlink()

    def load(self, loop: Loop) -> Progress:
        path, fresh, (_, stored) = self._state, _without_frames(loop), loop.snapshot()
        try:
            with np.load(path) as saved:
                about = json.loads(saved["about"].item())
                if about["format_version"] > FORMAT_VERSION:
                    raise UserError(f"{path} was written by a newer mjxbigym. Upgrade to continue it.")
                leaves = [_like(leaf, saved[name]) for name, leaf in _named(fresh).items()]
            state, tables = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
            rgb, self._frames = stored.rgb, about["frames"]
            for path in (self._folder / name for name in self._frames):
                rgb = _load_frames(path, rgb)
        except UserError:
            raise
        except UNREADABLE_ARCHIVE as error:
            raise UserError(
                f"{path} is cut short or damaged, so the run cannot continue. Its checkpoints can still be scored. "
                f"Restore the file, or delete {self._folder.parent} to train again."
            ) from error
        loop.restore(state, stored if tables is None else tables.replace(rgb=rgb))
        return Progress(**about["progress"])

    def _save_new_frames(self, loop: Loop) -> None:
        replay, (_, stored) = loop.replay, loop.snapshot()
        written = np.array(stored.written)
        rows = _rows_between(replay, [[0] * replay.lanes, *self._frames.values()][-1], written)
        if len(rows):
            name = f"frames-{written.sum()}.npz"
            blocks = np.resize(rows, (-(-len(rows) // _BLOCK), _BLOCK))
            rgb = np.concatenate([_read(stored.rgb, block) for block in blocks])[: len(rows)]
            with replacing(self._folder / name) as partial:
                np.savez_compressed(partial, rows=rows, rgb=rgb)
            self._frames[name] = written.tolist()
        # A file is of no more use once every lane has come round and overwritten its rows.
        self._frames = {name: upto for name, upto in self._frames.items() if (written - upto < replay.lane_rows).any()}


def _rows_between(replay: Replay, before: list[int], after: np.ndarray) -> np.ndarray:
    """The rows that hold what the lanes have written between two counts."""
    size = replay.lane_rows
    lanes = [np.arange(max(first, end - size), end) % size for first, end in zip(before, after, strict=True)]
    return replay.recorded_rows + np.concatenate([lane * size + rows for lane, rows in enumerate(lanes)])


_read = jax.jit(lambda rgb, rows: rgb[rows])
_write = jax.jit(lambda rgb, rows, frames: rgb.at[rows].set(frames), donate_argnums=0)


def _load_frames(path: Path, rgb: jax.Array) -> jax.Array:
    with np.load(path) as saved:
        rows, frames = saved["rows"], saved["rgb"]
    for block in np.resize(np.arange(len(rows)), (-(-len(rows) // _BLOCK), _BLOCK)):
        rgb = _write(rgb, rows[block], frames[block])
    return rgb


def _without_frames(loop: Loop) -> tuple[Any, Any]:
    state, stored = loop.snapshot()
    return state, stored.replace(rgb=None) if loop.replay.lanes else None


def _named(tree: Any) -> dict[str, jax.Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _to_host(leaf: jax.Array) -> np.ndarray:
    return np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(fresh: jax.Array, saved: np.ndarray) -> jax.Array:
    return jax.random.wrap_key_data(jnp.array(saved)) if _is_key(fresh) else jnp.array(saved.reshape(fresh.shape))
