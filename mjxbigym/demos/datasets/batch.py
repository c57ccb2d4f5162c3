"""A folder in the format of upstream's collector: `metadata.json`, and one npz file for each episode."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from mjxbigym.demos.datasets.export import dataset_metadata, placeholder_step, step_columns
from mjxbigym.demos.datasets.reading import METADATA, Dataset
from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import differences, fingerprint
from mjxbigym.errors import UserError
from mjxbigym.runtime.files import replacing

SOURCE = "teleoperated"


class EpisodeBatch:
    """It adds to what the folder holds, if that was recorded in the same simulation. Each file is whole or absent."""

    def __init__(self, folder: Path, env: Env):
        self.folder = folder
        self._env = env
        self._seeds: list[int] = []
        if any(folder.glob("[!.]*")):
            self._take_up()

    def __len__(self) -> int:
        return len(self._seeds)

    @property
    def next_seed(self) -> int:
        return max(self._seeds, default=0) + 1

    def add(self, episode: Episode) -> None:
        """Row k has observation k and the step that led to it, so the first has only a placeholder."""
        env = self._env
        first = placeholder_step(env, episode)
        arrays: dict[str, Any] = {
            name: np.vstack([first[name], rows]) for name, rows in step_columns(env, episode).items()
        }
        rgb = np.concatenate(list(episode.render(env, lambda states: env.observe(states).rgb)))
        arrays |= {
            "rgb_obs": np.moveaxis(rgb, -1, 2),
            "low_dim_obs": env.sensors.proprioception(episode.qpos, episode.qvel),
            "full_qpos": episode.qpos.astype(float),
            "full_qvel": episode.qvel.astype(float),
            "seed": np.array([episode.seed]),
            "pre_engage_steps": np.zeros(1, int),
        }
        if not (self.folder / METADATA).exists():
            with replacing(self.folder / METADATA) as partial:
                partial.write_text(json.dumps(dataset_metadata(env, SOURCE), indent=2), encoding="utf-8")
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}_{len(self)}_{len(episode)}.npz"
        with replacing(self.folder / name) as partial:
            np.savez_compressed(partial, **arrays)
        self._seeds.append(episode.seed)

    def _take_up(self) -> None:
        dataset = Dataset(self.folder, self._env.task.name) if (self.folder / METADATA).exists() else None
        if dataset is None or dataset.source != SOURCE or (self.folder / "data").exists():
            raise UserError(f"{self.folder} holds something that was not collected here. Choose another out=.")
        for name, then, now in differences(dataset.metadata["mjxbigym"]["fingerprint"], fingerprint(self._env)):
            if name != "mujoco":
                raise UserError(
                    f"The episodes in {self.folder} were collected with {name}={then}, and this is {name}={now}. "
                    "Use the same settings, or choose another out=."
                )
        if any(self.folder.glob("[!.]*.npz")):
            self._seeds = [episode.seed or 0 for episode in dataset.episodes(None)]
