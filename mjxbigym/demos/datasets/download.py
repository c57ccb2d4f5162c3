"""Fetching one task of the published human demonstrations."""

import os
from pathlib import Path

from mjxbigym.demos.datasets.reading import Dataset
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.downloads import download
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.progress import progress_bar, say

REPOSITORY = "SWIRL-Lab/bigym-g1-native60"
REVISION = "4c3e4414aaf74540899de0b9e82239ef927c9710"
_RECEIPT = ".complete"  # in a task's folder, with the digest of what was downloaded


def fetch(task: str) -> Path:
    """The task's folder. Whole files outlast an interruption, and a whole folder needs the network no more."""
    root = cache_folder() / "human" / REVISION[:12]
    if not (receipt := root / task / _RECEIPT).exists():
        with filling(root, task):
            if not receipt.exists():  # unless another job has just fetched it
                download(
                    lambda: _download(task, root),
                    f"{task} from {REPOSITORY}",
                    "The same command continues the download. "
                    "Without a network, copy that folder here and set demos.path.",
                )
                with replacing(receipt) as partial:
                    partial.write_text(Dataset(root, task).digest(None), encoding="utf-8")
    return root / task


def is_published(dataset: Dataset) -> bool:
    """Whether it is an unchanged copy of a folder that `fetch` filled."""
    receipt = dataset.folder / _RECEIPT
    return receipt.exists() and receipt.read_text("utf-8") == dataset.digest(None)


def _download(task: str, root: Path) -> None:
    import huggingface_hub as hub

    api = hub.HfApi(os.environ.get("HF_ENDPOINT"))
    where = {"repo_type": "dataset", "revision": REVISION}
    listed = api.list_repo_tree(REPOSITORY, task, recursive=True, **where)  # type: ignore[arg-type]
    sizes = {entry.path: entry.size for entry in listed if isinstance(entry, hub.RepoFile)}
    say(f"The human demonstrations of {task} take {sum(sizes.values()) / 1e9:.1f} GB in {root / task}.")
    with progress_bar("Downloading", len(sizes), "file") as bar:
        for name, size in sizes.items():
            if not (root / name).is_file() or (root / name).stat().st_size != size:
                (root / name).unlink(missing_ok=True)
                api.hf_hub_download(REPOSITORY, name, local_dir=root, **where)  # type: ignore[call-overload]
            bar.update()
