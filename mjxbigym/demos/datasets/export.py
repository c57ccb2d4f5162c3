"""Writing episodes as a LeRobot dataset, with our images."""

import io
import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from mjxbigym.demos.datasets import reading
from mjxbigym.demos.datasets.reading import STATE, Arrays
from mjxbigym.demos.datasets.starts import STATES_DIGEST, states_digest
from mjxbigym.demos.datasets.statistics import describe, widened
from mjxbigym.demos.datasets.versions import WRITERS, Writer
from mjxbigym.env import Env, actions
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, WARMUP_STEPS
from mjxbigym.runtime.files import partial_name
from mjxbigym.runtime.progress import progress_bar
from mjxbigym.serving.mapping import MappingConfig

FORMAT_VERSION = 1
_SHIFTED = ["action", "raw_outer_action", "reward", "discount", "demo", "is_expert"]
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_BATCH = 16


@dataclass(frozen=True)
class Export:
    """What an export says of itself."""

    source: str  # who or what played the episodes
    prompt: str
    layout: str = "upstream"
    version: str = "v3.0"
    env_config: Any = None  # upstream's settings when it recorded them; ours unless given


def export(env: Env, episodes: Sequence[Episode], snapshots: Sequence[Arrays], about: Export, folder: Path) -> None:
    """The folder appears only once it is whole."""
    if folder.exists():
        raise UserError(f"{folder} exists already. Move it, or choose another out=.")
    partial = partial_name(folder)
    mapping = MappingConfig(about.layout).resolved()
    try:
        _write_rows(env, episodes, mapping, WRITERS[about.version](partial, about.prompt))
        metadata = dataset_metadata(env, about.source)
        metadata["mjxbigym"]["layout"] = about.layout
        metadata["env_config"] = about.env_config or vars(env.config)
        if mapping.action_units == "physical":  # by these ranges, each action stands for itself
            metadata["action_stats"] = {"min": [-1.0] * env.action_size, "max": [1.0] * env.action_size}
        starts = {str(n): _start(env, *pair) for n, pair in enumerate(zip(episodes, snapshots, strict=True))}
        doc = "Row k holds observation k and the step taken from it. An episode's last row repeats the step before."
        documents = {
            reading.METADATA: metadata,
            "meta/source_metadata.json": metadata,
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


def _write_rows(env: Env, episodes: Sequence[Episode], mapping: MappingConfig, writer: Writer) -> None:
    numbers = defaultdict(list)
    levels = dict.fromkeys(reading.IMAGES, np.zeros((3, 256), int))
    with progress_bar(f"Exporting {env.task.name}", sum(len(episode) + 1 for episode in episodes), "frame") as bar:
        for number, episode in enumerate(episodes):
            columns = _columns(env, episode, number, writer.frames)
            columns[STATE] = columns[STATE][:, mapping.state_indices(env.state_size, env.action_size)]
            if mapping.action_units == "physical":
                columns["action"] = columns["raw_outer_action"]
            images, counts = _images(env, episode)
            cells = {key: images[key] for key in mapping.keys[:-1]}
            table = pa.table(cells | {name: _as_arrow(column) for name, column in columns.items()})
            writer.add(table, describe(columns, counts, len(table)))
            levels = {name: levels[name] + counts[name] for name in levels}
            for name, column in columns.items():
                numbers[name].append(column)
            bar.update(len(table))
    image = {"dtype": "image", "shape": [3, *env.config.image_shape], "names": ["channels", "height", "width"]}
    features: dict[str, Any] = dict.fromkeys(cells, image)
    features |= {name: {"dtype": c.dtype.name, "shape": [c.shape[1]], "names": None} for name, c in columns.items()}
    if mapping.action_units == "physical":  # LeRobot is told by name which actions are not to be relative
        features["action"]["names"] = actions.slot_names(env.task.torso_pitch)
    whole = {name: np.concatenate(parts) for name, parts in numbers.items()}
    stats = describe(whole, levels, writer.frames)
    writer.finish(features, stats | {name: widened(stats[name]) for name in (STATE, "action")})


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
        STATES_DIGEST: states_digest(episode.qpos),
    }
