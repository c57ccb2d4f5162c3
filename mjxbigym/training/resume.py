"""Saving all that a run needs to continue exactly, in its `resume` folder.

`state.npz` is replaced whole at each save. The frames that an online run has collected are saved only once, in the
`frames-<n>.npz` files that it lists. Those of demonstrations are not saved, but rendered again.
A run with a larger budget has longer lanes in its replay, and moves the saved rows into those as it loads them.
"""

import contextlib
import json
import shutil
from collections.abc import Iterator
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

    def can_grow_to(self, lane_rows: int) -> bool:
        """Whether it holds all that lanes of this size would, had they been as large from the start."""
        if not self.exists():
            return False
        with self._reading(self._state) as saved:
            then = _about(saved).get("lane_rows", lane_rows)
            return then == lane_rows or (then < lane_rows and saved["[1].written"].max() <= then)

    def agent_state(self, fresh: Any) -> Any:
        """Return the saved state of the agent, for another run whose own is `fresh`."""
        with self._reading(self._state) as saved:
            prefix = "[0].agent" if "[0].key" in saved else "[0][0]"  # online or offline
            stored = {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
        named = _named(fresh)
        if {name: a.shape for name, a in stored.items()} != {name: _to_host(a).shape for name, a in named.items()}:
            raise UserError(
                f"The agent of {self._folder.parent} has other networks or another optimiser than this one. "
                "To take only its policy, give init_from= a folder in its checkpoints."
            )
        return jax.tree.unflatten(jax.tree.structure(fresh), [_like(a, stored[name]) for name, a in named.items()])

    def save(self, loop: Loop, progress: Progress) -> None:
        """Nothing that the previous save needs is touched until this one is complete."""
        if loop.replay.lanes:
            self._save_new_frames(loop)
        about = {"format_version": FORMAT_VERSION, "progress": asdict(progress), "frames": self._frames}
        about |= {"lane_rows": loop.replay.lane_rows}
        arrays: dict[str, Any] = {name: _to_host(leaf) for name, leaf in _named(_without_images(loop)).items()}
        with replacing(self._state) as partial:
            np.savez(partial, about=json.dumps(about), **arrays)
        for path in self._folder.iterdir():
            if path != self._state and path.name not in self._frames:
                path.unlink()

    def load(self, loop: Loop) -> Progress:
        fresh = _without_images(loop)
        _, replay_state = loop.snapshot()
        replay = loop.replay
        with self._reading(self._state) as saved:
            about = _about(saved)
            renamed = _NAMES_IN_VERSION_1 if about["format_version"] == 1 else {}
            lane_rows = about.get("lane_rows", replay.lane_rows)
            leaves = [
                _like(leaf, _widened(name, saved[renamed.get(name, name)], leaf, replay, lane_rows))
                for name, leaf in _named(fresh).items()
            ]
            self._frames = about["frames"]
            progress = Progress(**about["progress"])
        state, tables = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
        images = _images(replay_state)
        for name in self._frames:
            with self._reading(self._folder / name) as saved:
                images = _load_images(dict(saved), images, replay)
        loop.restore(state, replay_state if tables is None else tables.replace(frames=tables.frames.replace(**images)))
        return progress

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[Any]:
        try:
            with np.load(path) as saved:
                if "about" in saved and _about(saved)["format_version"] > FORMAT_VERSION:
                    raise UserError(f"{path} was written by a newer mjxbigym. Upgrade to continue it.")
                yield saved
        except UserError:
            raise
        except UNREADABLE_ARCHIVE as error:
            raise UserError(
                f"{path} is cut short or damaged, so the run cannot continue. Its checkpoints can still be scored. "
                f"Restore the file, or delete {self._folder.parent} to train again."
            ) from error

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
                np.savez_compressed(partial, rows=rows, lane_rows=replay.lane_rows, **images)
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


def _about(saved: Any) -> dict[str, Any]:
    return json.loads(saved["about"].item())


def _moved(rows: np.ndarray, replay: Replay, lane_rows: int) -> np.ndarray:
    """Return where these rows of a replay whose lanes had `lane_rows` lie in `replay`."""
    lanes = np.maximum(rows - replay.recorded_rows, 0) // lane_rows
    return rows + lanes * (replay.lane_rows - lane_rows)


def _widened(name: str, saved: np.ndarray, fresh: jax.Array, replay: Replay, lane_rows: int) -> np.ndarray:
    """Fit an array that was saved with lanes of `lane_rows` to `replay`."""
    if lane_rows == replay.lane_rows:
        return saved
    if name == "[1].first_row":
        return _moved(saved, replay, lane_rows)
    if name.startswith("[0].recording"):
        return np.pad(saved, [(0, new - old) for new, old in zip(fresh.shape, saved.shape, strict=True)])
    if name.startswith("[1]") and len(fresh) == replay.rows:
        widened = np.zeros(fresh.shape, saved.dtype)
        widened[_moved(np.arange(len(saved)), replay, lane_rows)] = saved
        return widened
    return saved


def _load_images(saved: dict[str, np.ndarray], images: dict[str, jax.Array], replay: Replay) -> dict[str, jax.Array]:
    rows = _moved(saved["rows"], replay, int(saved.get("lane_rows", replay.lane_rows)))
    for block in padded_blocks(len(rows), _BLOCK):
        images = {name: _write(old, rows[block], saved[name][block]) for name, old in images.items()}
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
