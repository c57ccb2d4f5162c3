"""Reading one task's folder, an episode at a time."""

import contextlib
import io
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from mjxbigym.demos.datasets.starts import Starts
from mjxbigym.env.released import released_dataset_digest
from mjxbigym.errors import UserError, check_choice
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, EVALUATION_SEEDS
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE
from mjxbigym.runtime.identity import array_digest, digest
from mjxbigym.serving.mapping import EXPORT_LAYOUTS, MappingConfig

METADATA = "metadata.json"
INFO = "meta/info.json"
ALIGNMENT = "meta/alignment.json"
STARTS = "meta/episode_init_states.json"
STATE = "observation.state"
IMAGES = [f"observation.images.{camera}" for camera in CAMERAS]
OF_STATES = (STATE, "full_qpos", "full_qvel")
OF_STEPS = ("action", "reward", "discount")
COLUMNS = [*OF_STATES, *OF_STEPS, "episode_index", "frame_index"]  # all that is read, but for a few images
ALIGNMENT_VERSION = 2
FIRST_OF = "first_episodes_of"  # in `INFO`, where only some were fetched: how many the whole dataset has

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


class Dataset:
    """`path` is the task's folder, or the one that holds it."""

    def __init__(self, path: Path, task: str, setting: str = "demos.path"):
        self.folder = path / task if (path / task / METADATA).is_file() else path
        if not (self.folder / METADATA).is_file():
            if (path / INFO).is_file() or (path / task / INFO).is_file():
                raise UserError(
                    f"The LeRobot dataset in {path} has no {METADATA}, which LeRobot's tools leave out when they "
                    f"split, merge or thin one. Copy {METADATA}, {ALIGNMENT} and {STARTS} from the original."
                )
            raise UserError(
                f"Neither {path} nor {path / task} has a {METADATA}. Point {setting} at the data of {task}."
            )
        self.metadata = self._json(METADATA)
        with self._reading(METADATA):
            theirs = self.metadata["task"]["task_name"]
            ranges = self.metadata["action_stats"]
            self.action_ranges = np.array([ranges["min"], ranges["max"]], np.float32)
            self.ours = dict(self.metadata.get("mjxbigym", {}))  # what only our exports say
        self.source = str(self.ours.get("source", "local"))
        self.layout = self.ours.get("layout", "upstream")
        check_choice(f"layout in {self.folder / METADATA}:", self.layout, EXPORT_LAYOUTS)
        if not np.isfinite(self.action_ranges).all():
            raise UserError(f"action_stats in {self.folder / METADATA} must hold finite numbers. Mend it.")
        if theirs != task:
            raise UserError(f"{self.folder} holds {theirs} (task.task_name), not {task}. Change task= or {setting}.")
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

    def prompts(self) -> list[str]:
        """Return those of its table of tasks, if it has one."""
        if (lines := self.folder / "meta/tasks.jsonl").exists():
            with self._reading(lines):
                return [str(json.loads(line)["task"]) for line in lines.read_bytes().splitlines() if line.strip()]
        if not (table := self.folder / "meta/tasks.parquet").exists():
            return []
        with self._reading(table):
            (texts,) = pq.read_table(table).drop_columns("task_index").to_pydict().values()  # its name varies
            return list(map(str, texts))

    def image_shapes(self) -> set[tuple[int, ...]]:
        """Return the heights and widths of its images."""
        with self._reading(INFO):
            features = self._json(INFO)["features"]
            shapes = [features[name]["shape"] for name in IMAGES if name in features]
            return {tuple(shape[1:] if shape[0] == 3 else shape[:2]) for shape in shapes}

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
            self._whole = range(info.get(FIRST_OF, 0))
            version = str(info["codebase_version"])
            fps = info["fps"]
        faults = {
            f"{''.join(videos[:1])} is a video, as in no BiGym 2.0 dataset": bool(videos),
            f"codebase_version is {version}, not v2.1 or v3": not version.startswith(("v2.1", "v3")),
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
        starts = self._starts(self._whole or places)
        for number in self._first(sorted(places), count):
            name = f"Episode {number} of {self.folder}"
            parts = [self._columns(path, COLUMNS, number) for path in places[number]]
            columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            if (np.diff(columns.get("frame_index", np.zeros(1)).ravel()) != 1).any():
                raise UserError(f"{name} has lost or repeated frames (frame_index). Use whole episodes.")
            if STATE in columns:
                columns[STATE] = self._in_usual_order(columns[STATE])
            with self._reading(STARTS):
                start = starts.of(name, number, columns.get("full_qpos"))
            # The last row has the final state, but only repeats the step before it.
            yield _split(name, columns, slice(None, -1), start)

    def _starts(self, numbers: Collection[int]) -> Starts:
        """Merged datasets have the file of each of their parts, under names that begin alike."""
        names = sorted(str(path.relative_to(self.folder)) for path in self.folder.glob(f"{STARTS[:-5]}*.json"))
        with self._reading(STARTS):
            return Starts([self._json(name)["episodes"] for name in names], numbers)

    def _in_usual_order(self, state: np.ndarray) -> np.ndarray:
        action_size = self.action_ranges.shape[-1]
        if (action_size, state.shape[1]) not in ((20, 50), (21, 56)):  # which is refused when it is converted
            return state
        return state[:, np.argsort(MappingConfig(self.layout).resolved().state_indices(state.shape[1], action_size))]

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
                wanted = as_numbers(file.read_row_group(row_group, ["episode_index"])["episode_index"])[:, 0] == episode
                if episode is None or wanted.any():
                    table = file.read_row_group(row_group, present)
                    parts.append(table if episode is None else table.filter(wanted))
            return {name: as_numbers(pa.concat_tables(parts)[name]) for name in present}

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


def as_numbers(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    flat = values.flatten() if pa.types.is_nested(values.type) else values
    return flat.to_numpy(zero_copy_only=False).reshape(len(values), -1)


def _split(name: str, columns: Mapping[str, np.ndarray], real_steps: slice, start: Arrays) -> Recorded:
    rows = {key: column.reshape(len(column), -1) for key, column in columns.items()}
    steps = {key: rows[key][real_steps] for key in OF_STEPS if key in rows}
    return Recorded(name, {key: rows[key] for key in OF_STATES if key in rows}, steps, start)
