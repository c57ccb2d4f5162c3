"""Reading one task's folder, an episode at a time."""

import contextlib
import io
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from mjxbigym.env.released import released_dataset_digest
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, EVALUATION_SEEDS
from mjxbigym.results.scores import group
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE
from mjxbigym.runtime.identity import array_digest, digest

METADATA = "metadata.json"
INFO = "meta/info.json"
ALIGNMENT = "meta/alignment.json"
STARTS = "meta/episode_init_states.json"
STATE = "observation.state"
IMAGES = [f"observation.images.{camera}" for camera in CAMERAS]
OF_STATES = (STATE, "full_qpos", "full_qvel")
OF_STEPS = ("action", "reward", "discount")
ALIGNMENT_VERSION = 2
STATES_DIGEST = "full_qpos_digest"  # in the start of each episode of our exports, to say which episode it belongs to

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Recorded:
    """An episode as the files have it. Columns that they lack are absent."""

    name: str  # for messages
    states: Arrays  # each [T + 1, width]
    steps: Arrays  # each [T, width]; row k leads from state k to state k + 1
    start: Arrays  # the seed and the snapshot, under upstream's names

    @property
    def seed(self) -> int | None:
        return int(self.start["seed"].item()) if "seed" in self.start else None


def states_digest(qpos: np.ndarray) -> str:
    return array_digest(qpos.astype(np.float32))


class Dataset:
    """`path` is the task's folder, or the one that holds it."""

    def __init__(self, path: Path, task: str):
        self.folder = path / task if (path / task / METADATA).is_file() else path
        if not (self.folder / METADATA).is_file():
            raise UserError(
                f"Neither {path} nor {path / task} has a {METADATA}. Point demos.path at the data of {task}."
            )
        self.metadata = self._json(METADATA)
        with self._reading(METADATA):
            theirs = self.metadata["task"]["task_name"]
            ranges = self.metadata["action_stats"]
            self.action_ranges = np.array([ranges["min"], ranges["max"]], np.float32)
            self.source = str(self.metadata.get("mjxbigym", {}).get("source", "local"))  # our exports say it
        if not np.isfinite(self.action_ranges).all():
            raise UserError(f"action_stats in {self.folder / METADATA} must hold finite numbers. Mend it.")
        if theirs != task:
            raise UserError(f"{self.folder} holds {theirs} (task.task_name), not {task}. Change task= or demos.path.")
        self._is_lerobot = any((self.folder / part).is_dir() for part in ("meta", "data"))
        if self._is_lerobot:
            self._check_layout()

    def digest(self, count: int | None) -> str:
        """A digest of all that a run takes from the first `count` episodes, however the files hold it."""
        episodes = [
            [
                episode.seed,
                {name: array_digest(np.float32(rows)) for name, rows in (episode.states | episode.steps).items()},
            ]
            for episode in self.episodes(count)
        ]
        return digest([array_digest(self.action_ranges), episodes])

    def released_digest(self) -> str:
        return released_dataset_digest(self.metadata, self._files())

    def episodes(self, count: int | None) -> Iterator[Recorded]:
        """The first `count`, or all."""
        for episode in self._from_parquet(count) if self._is_lerobot else self._from_npz(count):
            if episode.seed is not None and episode.seed in EVALUATION_SEEDS:
                raise UserError(
                    f"{episode.name} was played on seed {episode.seed}. Seeds {EVALUATION_SEEDS[0]} to "
                    f"{EVALUATION_SEEDS[-1]} are kept for scoring, so nothing may learn from them. Use data without it."
                )
            yield episode

    def first_frames(self, rows: np.ndarray) -> np.ndarray | None:
        """The images in these rows of the first episode, uint8 [rows, camera, H, W, 3], if it has any."""
        files = self._files()
        if not self._is_lerobot:
            with self._reading(files[0]), np.load(files[0]) as archive:
                return np.moveaxis(archive["rgb_obs"][rows], 2, 4) if "rgb_obs" in archive else None
        numbers = {path: self._columns(path, ["episode_index"])["episode_index"].min() for path in files}
        first = min(numbers.values())
        holding = [path for path in files if numbers[path] == first]
        with self._reading(holding[0]):
            if not set(IMAGES) <= set(pq.read_schema(holding[0]).names):
                return None
            cells = pq.read_table(holding, columns=IMAGES, filters=[("episode_index", "=", first)]).take(rows)
            return np.array(
                [
                    [Image.open(io.BytesIO(row[name]["bytes"])).convert("RGB") for name in IMAGES]
                    for row in cells.to_pylist()
                ]
            )

    def _files(self) -> list[Path]:
        found = self.folder.glob("data/*/*.parquet" if self._is_lerobot else "*.npz")
        return sorted(path for path in found if not path.name.startswith("."))  # macOS leaves ._ files beside copies

    def _check_layout(self) -> None:
        info, alignment = self._json(INFO), self._json(ALIGNMENT)
        with self._reading(INFO):
            videos = [name for name, feature in info["features"].items() if feature["dtype"] == "video"]
            self._frames = int(info["total_frames"])
            version = str(info["codebase_version"])
            fps = info["fps"]
        faults = {
            f"{''.join(videos[:1])} is a video, as in no BiGym 2.0 dataset": bool(videos),
            f"codebase_version is {version}, not v3": not version.startswith("v3"),
            f"fps is {fps!r}, not {CONTROL_HZ}": fps != CONTROL_HZ,
            f"action_alignment_version is not {ALIGNMENT_VERSION}": alignment.get("action_alignment_version")
            != ALIGNMENT_VERSION,
        }
        for fault in filter(faults.get, faults):
            raise UserError(f"{self.folder} cannot be used: {fault}. Use the original, or export it again with images.")

    def _from_parquet(self, count: int | None) -> Iterator[Recorded]:
        """Episodes are found by their own column, so the table of episodes is not needed."""
        places = dict[int, list[Path]]()
        frames = 0
        for path in self._files():
            numbers = self._columns(path, ["episode_index"])["episode_index"]
            frames += len(numbers)
            for number in np.unique(numbers).tolist():
                places.setdefault(number, []).append(path)
        if frames != self._frames:
            raise UserError(
                f"{self.folder} has {frames} of its {self._frames} rows (total_frames). Copy it again, whole."
            )
        with self._reading(STARTS):
            start_of = self._start_finder(places)
        for number in self._first(sorted(places), count):
            parts = [self._columns(path, [*OF_STATES, *OF_STEPS], number) for path in places[number]]
            columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            with self._reading(STARTS):
                records = start_of(number, columns).get("arrays", {})
                start = {name: np.array(record["data"], record["dtype"]) for name, record in records.items()}
            # The last row has the final state, but only repeats the step before it.
            yield _split(f"Episode {number} of {self.folder}", columns, slice(None, -1), start)

    def _start_finder(self, numbers: Collection[int]) -> Callable[[int, Arrays], Any]:
        """LeRobot's tools number the episodes afresh when they delete or merge some, and know nothing of `STARTS`."""
        starts = self._json(STARTS)["episodes"] if (self.folder / STARTS).exists() else {}
        by_states = group(starts.values(), lambda start: start.get(STATES_DIGEST))
        is_renumbered = bool(starts) and set(starts) != set(map(str, numbers))

        def start_of(number: int, columns: Arrays) -> Any:
            if len(matching := by_states[states_digest(columns.get("full_qpos", np.zeros(0)))]) == 1:
                return matching[0]
            if is_renumbered:
                raise UserError(
                    f"{self.folder} has {len(numbers)} episodes, but its {STARTS} has the seeds of {len(starts)}, so "
                    "it is not known which belongs to which. Number those as the episodes now are, or use the original."
                )
            return starts.get(str(number), {})

        return start_of

    def _from_npz(self, count: int | None) -> Iterator[Recorded]:
        for path in self._first(self._files(), count):
            with self._reading(path), np.load(path) as archive:
                names = {STATE: "low_dim_obs"} | {name: name for name in (*OF_STATES[1:], *OF_STEPS)}
                columns = {ours: archive[theirs] for ours, theirs in names.items() if theirs in archive}
                start = {name: archive[name] for name in archive if name.startswith(("seed", "init_", "lb_state."))}
            # Each row has the step that led to it, so the first has only a placeholder.
            yield _split(str(path), columns, slice(1, None), start)

    def _first(self, episodes: list[Any], count: int | None) -> list[Any]:
        if not episodes:
            raise UserError(f"{self.folder} holds no episodes. Copy it again, whole.")
        if len(episodes) < (count or 0):
            raise UserError(
                f"{self.folder} has only {len(episodes)} of {count} episodes. Set demos.count={len(episodes)}."
            )
        return episodes[:count]

    def _columns(self, path: Path, names: list[str], episode: int | None = None) -> Arrays:
        """Each as [rows, width], whether it was stored as lists or as scalars."""
        with self._reading(path), pq.ParquetFile(path) as file:
            present = [name for name in names if name in file.schema_arrow.names]
            parts = []
            for row_group in range(file.num_row_groups):
                wanted = _numbers(file.read_row_group(row_group, ["episode_index"])["episode_index"])[:, 0] == episode
                if episode is None or wanted.any():
                    table = file.read_row_group(row_group, present)
                    parts.append(table if episode is None else table.filter(wanted))
            return {name: _numbers(pa.concat_tables(parts)[name]) for name in present}

    def _json(self, name: str) -> dict[str, Any]:
        with self._reading(name):
            return dict(json.loads((self.folder / name).read_bytes()))  # which takes a bare NaN

    @contextlib.contextmanager
    def _reading(self, name: str | Path) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (*UNREADABLE_ARCHIVE, TypeError, AttributeError, pa.ArrowException) as error:
            path = name if isinstance(name, Path) else self.folder / name
            if isinstance(error, KeyError | json.JSONDecodeError):
                cause = f"it lacks {error}" if isinstance(error, KeyError) else f"it is not valid JSON ({error})"
                raise UserError(f"Cannot read {path}: {cause}. Mend it, or copy it again.") from error
            raise UserError(
                f"Cannot read {path}: it is missing, cut off or damaged. "
                "Delete the task's folder, and fetch or copy it again."
            ) from error


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    flat = values.flatten() if pa.types.is_nested(values.type) else values
    return flat.to_numpy(zero_copy_only=False).reshape(len(values), -1)


def _split(name: str, columns: Mapping[str, np.ndarray], real_steps: slice, start: Arrays) -> Recorded:
    rows = {key: column.reshape(len(column), -1) for key, column in columns.items()}
    steps = {key: rows[key][real_steps] for key in OF_STEPS if key in rows}
    return Recorded(name, {key: rows[key] for key in OF_STATES if key in rows}, steps, start)
