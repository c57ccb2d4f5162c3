"""Fetching a task's demonstrations from the Hugging Face hub: only the episodes asked for, and none of their images."""

import contextlib
import functools
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mjxbigym.demos.datasets.reading import COLUMNS, FIRST_OF, INFO, METADATA, Dataset, as_numbers
from mjxbigym.errors import UserError
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.downloads import download
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.progress import progress_bar

REPOSITORY = "SWIRL-Lab/bigym-g1-native60"
REVISION = "4c3e4414aaf74540899de0b9e82239ef927c9710"
_RECEIPT = ".complete"  # in a task's folder; for the published data, it has the digest of what was downloaded
_SIDE_FILES = re.compile(r"metadata\.json|meta/(info|alignment|episode_init_states[\w-]*|tasks)\.(json|jsonl|parquet)")
_REMEDY = "The same command continues the download. Without a network, copy that folder here and set demos.path."


@dataclass(frozen=True)
class Repository:
    """It has a folder for each task, or else is one task's dataset."""

    name: str = REPOSITORY
    revision: str = REVISION

    @classmethod
    def named(cls, name: str | None, revision: str | None) -> "Repository":
        return cls(name or REPOSITORY, revision or (REVISION if name in (None, REPOSITORY) else "main"))

    @property
    def is_published(self) -> bool:
        return self == Repository()

    def fetch(self, task: str, count: int | None = None) -> Path:
        """Return a folder with at least the first `count` episodes, or all. Once it is there, it needs no network."""
        attempt = functools.partial(download, what=f"{task} from {self.name}", remedy=_REMEDY)
        is_commit = re.fullmatch("[0-9a-f]{40}", self.revision)
        pinned = self if is_commit else attempt(lambda: self._pinned(task))
        root = cache_folder() / "human" / pinned.revision[:12]
        if (folder := _cached(root, task, count)) is None:
            with filling(root, task):  # another job may be fetching it
                folder = _cached(root, task, count) or attempt(lambda: pinned._download(task, count, root))
        return folder

    def _pinned(self, task: str) -> "Repository":
        """The hub's cache names a file's folder after its commit, and without a network gives the last that it knew."""
        name, path = self._metadata(task)
        return Repository(self.name, path.parents[name.count("/")].name)

    def _metadata(self, task: str) -> tuple[str, Path]:
        """Return the name of the task's metadata in the repository, and its copy in the hub's cache."""
        from huggingface_hub import errors, try_to_load_from_cache

        try:
            with contextlib.suppress(errors.RemoteEntryNotFoundError):
                return f"{task}/{METADATA}", self._file(f"{task}/{METADATA}")
            return METADATA, self._file(METADATA)
        except errors.LocalEntryNotFoundError as error:  # the hub's own retries are spent, so ours would add nothing
            cached = try_to_load_from_cache(self.name, METADATA, revision=self.revision, repo_type="dataset")
            if isinstance(cached, str):
                return METADATA, Path(cached)
            raise UserError(f"Could not reach {self.name} on the hub: {error.__cause__!r:.150}. {_REMEDY}") from error
        except errors.RepositoryNotFoundError:
            fault = "is not a dataset on the hub, or needs `hf auth login`"
        except errors.RevisionNotFoundError:
            fault = f"has no revision {self.revision}"
        except errors.RemoteEntryNotFoundError:
            fault = f"has neither {task}/{METADATA} nor {METADATA}"
        raise UserError(f"{self.name} {fault}. Check the repository and the revision.")

    def _file(self, name: str) -> Path:
        import huggingface_hub as hub

        api = hub.HfApi(os.environ.get("HF_ENDPOINT"))
        return Path(api.hf_hub_download(self.name, name, repo_type="dataset", revision=self.revision))

    def _download(self, task: str, count: int | None, root: Path) -> Path:
        import huggingface_hub as hub

        prefix = self._metadata(task)[0].removesuffix(METADATA)
        files = hub.HfFileSystem(endpoint=os.environ.get("HF_ENDPOINT"), skip_instance_cache=True)
        home = f"datasets/{self.name}@{self.revision}/{prefix}"
        names = sorted(path.removeprefix(home) for path in files.find(home))
        side_files = {name: self._file(prefix + name).read_bytes() for name in names if _SIDE_FILES.fullmatch(name)}
        if INFO not in side_files:
            raise UserError(f"{self.name} has no {prefix}{INFO}, so it is not a LeRobot dataset.")
        info = json.loads(side_files[INFO])
        wanted = min(count or info["total_episodes"], info["total_episodes"])
        folder = root / (task if wanted == info["total_episodes"] else f"{task}.first-{wanted}")
        numbers = np.zeros(0, int)  # of each row's episode
        with progress_bar(f"Downloading {task}", wanted, "episode") as bar:
            for name in (name for name in names if re.fullmatch(r"data/[\w-]+/[\w-]+\.parquet", name)):
                if not (folder / name).exists():
                    with files.open(home + name, cache_type="none") as remote, replacing(folder / name) as partial:
                        pq.write_table(_first_episodes(remote, wanted - int(bar.n)), partial)
                numbers = np.append(numbers, as_numbers(pq.read_table(folder / name)["episode_index"]))
                bar.update(len(np.unique(numbers)) - bar.n)
                if bar.n >= wanted:
                    break
        if wanted < info["total_episodes"]:
            side_files[INFO] = _cut_down(side_files[INFO], numbers)
        for name, content in side_files.items():
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
        digest = Dataset(folder, task).digest(None)  # which reads it all, so that only a sound folder gets a receipt
        with replacing(folder / _RECEIPT) as partial:
            partial.write_text(digest if self.is_published else f"{self.name}@{self.revision}", encoding="utf-8")
        return folder


def is_published(dataset: Dataset) -> bool:
    """Whether it is an unchanged copy of a folder that was fetched from the published repository."""
    receipt = dataset.folder / _RECEIPT
    return receipt.exists() and receipt.read_text("utf-8") == dataset.digest(None)


def _cached(root: Path, task: str, count: int | None) -> Path | None:
    parts = [part for part in sorted(root.glob(f"{task}.first-*")) if count and int(part.name.split("-")[-1]) >= count]
    return next((folder for folder in (root / task, *parts) if (folder / _RECEIPT).exists()), None)


def _first_episodes(remote: IO[bytes], count: int) -> pa.Table:
    """Read the numbers of a file's first `count` episodes. Parquet keeps each column apart, so no image travels."""
    file = pq.ParquetFile(remote, pre_buffer=True)
    columns = [name for name in COLUMNS if name in file.schema_arrow.names]
    numbers = as_numbers(file.read(["episode_index"])["episode_index"]).ravel()
    rows = int((numbers <= np.unique(numbers)[:count][-1]).sum())
    sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
    groups = int(np.searchsorted(np.cumsum(sizes), rows)) + 1
    return file.read_row_groups(range(groups), columns).slice(0, rows)


def _cut_down(info: bytes, numbers: np.ndarray) -> bytes:
    """Return the description of a dataset of which only these rows were fetched."""
    whole = json.loads(info)
    counts = {"total_episodes": len(np.unique(numbers)), "total_frames": len(numbers)}
    return json.dumps(whole | counts | {FIRST_OF: whole["total_episodes"]}).encode()
