"""Where demonstrations come from: our scripts, the published dataset, or a folder in its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mjxbigym.demos.datasets import download
from mjxbigym.demos.datasets.conversion import Converter
from mjxbigym.demos.datasets.images import compare_images
from mjxbigym.demos.datasets.reading import Arrays, Dataset
from mjxbigym.demos.scripted import script_digest, script_of
from mjxbigym.demos.store import MOST_DEMOS, scripted_demos
from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError, check_choice, check_within
from mjxbigym.protocol import DEMONSTRATIONS
from mjxbigym.runtime.progress import say
from mjxbigym.tasks import TASKS
from mjxbigym.tasks.task import Task


@dataclass
class DemosConfig:
    source: str
    count: int | None  # none: 60 scripted ones, or all that a dataset has
    path: str | None
    repository: str | None = None  # on the Hugging Face hub, instead of the published one
    revision: str | None = None

    def __post_init__(self) -> None:
        check_choice("demos.source", self.source, ["scripted", "human"])
        check_within("demos.count", 1 if self.count is None else self.count, 0, MOST_DEMOS)
        if self.source == "scripted" and self.path is not None:
            raise UserError("demos.path names a dataset's folder. Add demos=human to read it.")
        if (self.repository or self.revision) and (self.source == "scripted" or self.path is not None):
            raise UserError("demos.repository and demos.revision are for demos=human, with no demos.path.")

    def check(self, task: Task) -> None:
        """That they can be had. It reads little, and makes and fetches nothing."""
        if self.count == 0:
            return
        if self.source == "scripted":
            script_of(task)
        elif self.path is not None:
            self.dataset(task)
        elif task.name not in TASKS and self.repository is None:
            raise UserError(f"Nobody has published demonstrations of {task.name}. Give demos.path, or demos=scripted.")

    def describe(self, task: Task) -> dict[str, Any]:
        """What they are, by their content, for a run's record. Only a repository of the user's choice is fetched."""
        self.check(task)
        if self.count == 0:
            return {"source": "none", "revision": "none"}
        if self.source == "scripted":
            return {"source": "scripted", "revision": script_digest(task)}
        is_known = self.path is None and self._repository.is_published
        if not is_known and not download.is_published(dataset := self.dataset(task)):
            return {"source": dataset.source, "revision": "local", "content": dataset.digest(self.count)}
        return {"source": "human", "revision": f"{download.REPOSITORY}@{download.REVISION}"}

    def fits_released(self, task: Task, stored: dict[str, Any]) -> bool:
        """Whether a `run.json` of version 3, which says `stored` of its demonstrations, was trained on these."""
        if self.path is not None:
            return stored.get("digest") == self.dataset(task).released_digest()
        return stored["revision"] != "local" and self._repository.is_published

    def load(self, env: Env) -> tuple[list[Episode], list[Arrays]]:
        """The episodes, and the snapshot of each, which is empty where the seed alone gives its start."""
        if self.count == 0:
            return [], []
        if self.source == "scripted":
            demos = scripted_demos(env, self.count or DEMONSTRATIONS)
            return demos, [{} for _ in demos]
        dataset = self.dataset(env.task)
        converter = Converter(env, dataset.action_ranges)
        demos = []
        snapshots = []
        agreements = []
        for recorded in dataset.episodes(self.count):
            demo, agreement = converter.convert(recorded)
            demos.append(demo)
            snapshots.append(recorded.start)
            agreements.append(agreement)
        rows, final_rows = (np.concatenate([getattr(a, name) for a in agreements]) for name in ("rows", "final_rows"))
        say(
            f"Read {len(demos)} episodes from {dataset.folder}. The recorded state is the one that we compute on "
            f"{_share(rows)} rows, and our success rule holds on {_share(final_rows)} final rows of successes."
        )
        if comparison := compare_images(env, dataset, demos[0]):
            say(comparison)
        return demos, snapshots

    def dataset(self, task: Task) -> Dataset:
        if self.path is None:
            return Dataset(self._repository.fetch(task.name, self.count), task.name)
        return Dataset(Path(self.path).expanduser(), task.name)

    @property
    def _repository(self) -> download.Repository:
        return download.Repository.named(self.repository, self.revision)


def _share(flags: np.ndarray) -> str:
    return f"{np.floor(1000 * flags.sum() / max(len(flags), 1)) / 10:g}% of {len(flags):,}"
