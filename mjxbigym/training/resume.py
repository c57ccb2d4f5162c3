"""Saving all that a run needs to continue exactly, in its `resume` folder.

`state.npz` is replaced whole at each save. The frames that an online run has collected are saved only once, in the
`frames-<n>.npz` files that it lists. Those of demonstrations are not saved, but rendered again.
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
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE, replacing
from mjxbigym.training.learner import Loop
from mjxbigym.training.replay import Replay, ReplayState
from mjxbigym.types import padded_blocks, take

FORMAT_VERSION = 2
_NAMES_IN_VERSION_1 = {"[0].seed": "[0].actor.seed", "[1].frames.state": "[1].state"}
_BLOCK = 128  # frames moved at a time; one shape needs one compilation


@dataclass(frozen=True)
class Progress:
    """How far a run had got. What lies beyond it in the run's other files is discarded on resuming."""

    interactions: int
    updates: int = 0
    episodes: int = 0  # kept so far
    metrics_bytes: int = 0
    seconds: float = 0.0


class ResumeFolder:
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
        arrays: dict[str, Any] = {name: _to_host(leaf) for name, leaf in _named(_without_images(loop)).items()}
        with replacing(self._state) as partial:
            np.savez(partial, about=json.dumps(about), **arrays)
        for path in self._folder.iterdir():
            if path != self._state and path.name not in self._frames:
                path.unlink()

    def load(self, loop: Loop) -> Progress:
        path = self._state
        fresh = _without_images(loop)
        _, replay_state = loop.snapshot()
        try:
            with np.load(path) as saved:
                about = json.loads(saved["about"].item())
                if about["format_version"] > FORMAT_VERSION:
                    raise UserError(f"{path} was written by a newer mjxbigym. Upgrade to continue it.")
                renamed = _NAMES_IN_VERSION_1 if about["format_version"] == 1 else {}
                leaves = [_like(leaf, saved[renamed.get(name, name)]) for name, leaf in _named(fresh).items()]
            state, tables = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
            images = _images(replay_state)
            self._frames = about["frames"]
            for path in (self._folder / name for name in self._frames):
                images = _load_images(path, images)
        except UserError:
            raise
        except UNREADABLE_ARCHIVE as error:
            raise UserError(
                f"{path} is cut short or damaged, so the run cannot continue. Its checkpoints can still be scored. "
                f"Restore the file, or delete {self._folder.parent} to train again."
            ) from error
        loop.restore(state, replay_state if tables is None else tables.replace(frames=tables.frames.replace(**images)))
        return Progress(**about["progress"])

    def _save_new_frames(self, loop: Loop) -> None:
        replay = loop.replay
        (_, replay_state) = loop.snapshot()
        written = np.array(replay_state.written)
        rows = _rows_between(replay, [[0] * replay.lanes, *self._frames.values()][-1], written)
        if len(rows):
            name = f"frames-{written.sum()}.npz"
            blocks = rows[padded_blocks(len(rows), _BLOCK)]
            parts = [jax.device_get(_read(_images(replay_state), block)) for block in blocks]
            images = jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(rows)], *parts)
            with replacing(self._folder / name) as partial:
                np.savez_compressed(partial, rows=rows, **images)
            self._frames[name] = written.tolist()
        # A file is of no more use once every lane has come round and overwritten its rows.
        self._frames = {name: upto for name, upto in self._frames.items() if (written - upto < replay.lane_rows).any()}


def _rows_between(replay: Replay, before: list[int], after: np.ndarray) -> np.ndarray:
    """Return the rows that hold what the lanes have written between two counts."""
    size = replay.lane_rows
    lanes = [np.arange(max(first, end - size), end) % size for first, end in zip(before, after, strict=True)]
    return replay.recorded_rows + np.concatenate([lane * size + rows for lane, rows in enumerate(lanes)])


_read = jax.jit(take)
_write = jax.jit(lambda old, rows, new: old.at[rows].set(new), donate_argnums=0)


def _images(replay_state: ReplayState) -> dict[str, jax.Array]:
    frames = replay_state.frames
    return {"rgb": frames.rgb} | ({} if frames.depth is None else {"depth": frames.depth})


def _load_images(path: Path, images: dict[str, jax.Array]) -> dict[str, jax.Array]:
    with np.load(path) as archive:
        saved = dict(archive)
    for block in padded_blocks(len(saved["rows"]), _BLOCK):
        images = {name: _write(old, saved["rows"][block], saved[name][block]) for name, old in images.items()}
    return images


def _without_images(loop: Loop) -> tuple[Any, Any]:
    state, replay_state = loop.snapshot()
    tables = replay_state.replace(frames=replay_state.frames.replace(rgb=None, depth=None))
    return state, tables if loop.replay.lanes else None


def _named(tree: Any) -> dict[str, jax.Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _to_host(leaf: jax.Array) -> np.ndarray:
    return np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(fresh: jax.Array, saved: np.ndarray) -> jax.Array:
    return jax.random.wrap_key_data(jnp.array(saved)) if _is_key(fresh) else jnp.array(saved.reshape(fresh.shape))
