"""Writing episodes as a LeRobot v3 dataset in upstream's layout, with our images."""

import io
import json
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from mjxbigym.demos.datasets import reading
from mjxbigym.demos.datasets.reading import STATE, Arrays
from mjxbigym.demos.datasets.statistics import describe
from mjxbigym.env import Env, actions
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, WARMUP_STEPS
from mjxbigym.runtime.files import partial_name
from mjxbigym.runtime.progress import progress_bar

FORMAT_VERSION = 1
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_PER_CHUNK, _FILE_MEGABYTES = 1000, 100  # LeRobot's own
_SHIFTED = ["action", "raw_outer_action", "reward", "discount", "demo", "is_expert"]
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_BATCH = 16


def export(
    env: Env, episodes: Sequence[Episode], snapshots: Sequence[Arrays], source: str, prompt: str, folder: Path
) -> None:
    """`source` says who or what played the episodes. The folder appears only once it is whole."""
    if folder.exists():
        raise UserError(f"{folder} exists already. Move it, or choose another out=.")
    size = env.config.image_size
    partial = partial_name(folder)
    try:
        stats, features = _write_rows(env, episodes, prompt, size, partial)
        _write_prompt(prompt, partial / "meta" / "tasks.parquet")
        metadata = dataset_metadata(env, source)
        starts = {str(n): _start(env, *pair) for n, pair in enumerate(zip(episodes, snapshots, strict=True))}
        doc = "Row k holds observation k and the step taken from it. An episode's last row repeats the step before."
        documents = {
            reading.METADATA: metadata,
            "meta/source_metadata.json": metadata,
            reading.INFO: _info(episodes, features),
            "meta/stats.json": stats,
            reading.ALIGNMENT: {
                "action_alignment_version": reading.ALIGNMENT_VERSION,
                "transition_keys": _SHIFTED,
                "doc": doc,
            },
            reading.STARTS: {"doc": "Each episode's seed, and its state at row 0.", "episodes": starts},
        }
        for name, document in documents.items():
            (partial / name).write_text(
                json.dumps(document, indent=None if name == reading.STARTS else 2), encoding="utf-8"
            )
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write_rows(env: Env, episodes: Sequence[Episode], prompt: str, size: int, folder: Path) -> tuple[Any, Any]:
    """The data files and the table of episodes. Returns the statistics and the features."""
    listing = []
    numbers = defaultdict(list)
    levels = dict.fromkeys(reading.IMAGES, np.zeros((3, 256), int))
    file_number, first, writer = 0, 0, None
    with progress_bar(f"Exporting {env.task.name}", sum(len(episode) + 1 for episode in episodes), "frame") as bar:
        for number, episode in enumerate(episodes):
            columns = _columns(env, episode, number, first)
            images, counts = _images(env, episode)
            table = pa.table(images | {name: _as_arrow(column) for name, column in columns.items()})
            place = dict(zip(("chunk_index", "file_index"), divmod(file_number, _FILES_PER_CHUNK), strict=True))
            (path := folder / _DATA_PATH.format(**place)).parent.mkdir(parents=True, exist_ok=True)
            writer = writer or pq.ParquetWriter(path, table.schema)
            writer.write_table(table)
            if path.stat().st_size > _FILE_MEGABYTES * 2**20 or number == len(episodes) - 1:
                writer = writer.close()
                file_number = file_number + 1

            stats = describe(columns, counts, len(table))
            listing.append(
                {"episode_index": number, "tasks": [prompt], "length": len(table)}
                | {f"data/{key}": value for key, value in place.items()}
                | {"dataset_from_index": first, "dataset_to_index": first + len(table)}
                | {f"stats/{name}/{kind}": value for name, own in stats.items() for kind, value in own.items()}
                | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
            )
            levels = {name: levels[name] + counts[name] for name in levels}
            for name, column in columns.items():
                numbers[name].append(column)
            first += len(table)
            bar.update(len(table))
    (path := folder / "meta/episodes/chunk-000/file-000.parquet").parent.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(listing), path)
    features: dict[str, Any] = {
        name: {"dtype": "image", "shape": [3, size, size], "names": ["channels", "height", "width"]}
        for name in reading.IMAGES
    }
    features |= {name: {"dtype": c.dtype.name, "shape": [c.shape[1]], "names": None} for name, c in columns.items()}
    return describe({name: np.concatenate(parts) for name, parts in numbers.items()}, levels, first), features


def step_columns(env: Env, episode: Episode) -> Arrays:
    last = np.arange(len(episode))[:, None] == len(episode) - 1
    physical = actions.denormalize(episode.action, np.asarray(env.action_low), np.asarray(env.action_high))
    outcome = last * episode.reward, 1 - last * episode.terminated(env.task.time_limit)
    columns = episode.action, physical, *outcome, *[np.full(last.shape, episode.reward > 0)] * 2
    return {name: column.astype(np.float32) for name, column in zip(_SHIFTED, columns, strict=True)}


def placeholder_step(env: Env, episode: Episode) -> Arrays:
    """Return what upstream records as the step before an episode's first state."""
    return {name: np.full_like(column[0], name == "discount") for name, column in step_columns(env, episode).items()}


def _columns(env: Env, episode: Episode, number: int, first: int) -> Arrays:
    frame = np.arange(len(episode) + 1)[:, None]
    states = {STATE: np.asarray(env.sensors.proprioception(episode.qpos, episode.qvel))}
    states |= {"full_qpos": episode.qpos.astype(float), "full_qvel": episode.qvel.astype(float)}
    steps = {name: np.concatenate([column, column[-1:]]) for name, column in step_columns(env, episode).items()}
    indices = {
        "frame_index": frame,
        "episode_index": 0 * frame + number,
        "index": first + frame,
        "task_index": 0 * frame,
    }
    return states | steps | {"timestamp": (frame / CONTROL_HZ).astype(np.float32)} | indices


def _as_arrow(column: np.ndarray) -> pa.Array:
    flat = pa.array(column.ravel())
    return flat if column.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(flat, column.shape[1])


def _images(env: Env, episode: Episode) -> tuple[dict[str, pa.Array], Arrays]:
    """Each camera's PNG files, and how often each level of each channel occurs in them."""
    files = defaultdict(list)
    counts = dict.fromkeys(reading.IMAGES, np.zeros((3, 256), int))
    for rgb in episode.render(env, lambda states: env.observe(states).rgb, batch=_BATCH):
        for name, frames in zip(reading.IMAGES, np.swapaxes(rgb, 0, 1), strict=True):
            for image in map(Image.fromarray, frames):
                image.save(file := io.BytesIO(), "png", compress_level=3)
                files[name].append({"bytes": file.getvalue(), "path": None})
                counts[name] = counts[name] + np.reshape(image.histogram(), (3, 256))
    return {name: pa.array(cells, _IMAGE) for name, cells in files.items()}, counts


def _write_prompt(prompt: str, path: Path) -> None:
    """LeRobot reads it with pandas, and expects the text to be the index."""
    kinds = ("task_index", "int64", "int64"), ("task", "unicode", "object")
    columns = [{"name": n, "field_name": n, "pandas_type": p, "numpy_type": t, "metadata": None} for n, p, t in kinds]
    for_pandas = {"pandas": json.dumps({"index_columns": ["task"], "columns": columns})}
    pq.write_table(pa.table({"task_index": [0], "task": [prompt]}, metadata=for_pandas), path)


def _info(episodes: Sequence[Episode], features: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "codebase_version": "v3.0",
        "robot_type": "g1_dex1",
        "total_episodes": len(episodes),
        "total_frames": sum(len(episode) + 1 for episode in episodes),
        "total_tasks": 1,
        "chunks_size": _FILES_PER_CHUNK,
        "data_files_size_in_mb": _FILE_MEGABYTES,
        "video_files_size_in_mb": 200,
        "fps": CONTROL_HZ,
        "splits": {"train": f"0:{len(episodes)}"},
        "data_path": _DATA_PATH,
        "video_path": None,
        "features": features,
    }


def dataset_metadata(env: Env, source: str) -> dict[str, Any]:
    cameras = {"camera_keys": CAMERAS, "camera_shape": env.config.image_shape}
    controller = {"robot_model": "g1_dex1", "lowerbody_backend": "groot_wbc_g1", "base_action_mode": "lowerbody_cmd"}
    return {
        "format": "bigym_replay_npz",
        "pipeline_version": "mjxbigym",
        "task": {"task_name": env.task.name, "robot_model": "g1_dex1", "demo_down_sample_rate": 10} | cameras,
        "lowerbody_policy": {"enabled": True, "backend": "groot_wbc_g1", "reset_warmup_steps": WARMUP_STEPS},
        "reset_semantics": {"init_stance": "keyframe", "reset_warmup_steps": WARMUP_STEPS},
        "action_semantics": controller,
        "action_stats": {"min": env.action_low.tolist(), "max": env.action_high.tolist()},
        "control_step_seconds": 1 / CONTROL_HZ,
        "mjxbigym": {"format_version": FORMAT_VERSION, "source": source, "fingerprint": fingerprint(env)},
    }


def _start(env: Env, episode: Episode, snapshot: Arrays) -> dict[str, Any]:
    def records(arrays: Arrays) -> dict[str, Any]:
        return {name: {"dtype": a.dtype.name, "shape": a.shape, "data": a.tolist()} for name, a in arrays.items()}

    own = {"seed": np.array([episode.seed]), "outcome": np.array([int(episode.outcome)])}
    arrays = {"pre_engage_steps": np.zeros(1, int)} | snapshot | own
    return {
        "source_file": f"{episode.seed}.npz",
        "first_transition": records(placeholder_step(env, episode)),
        "arrays": records(arrays),
        reading.STATES_DIGEST: reading.states_digest(episode.qpos),
    }
