"""Fetching one task of the published human demonstrations."""

import os
from pathlib import Path

from filelock import FileLock

from mjxbigym.cache import cache_folder
from mjxbigym.errors import UserError
from mjxbigym.progress import progress_bar, say

REPOSITORY, REVISION = "SWIRL-Lab/bigym-g1-native60", "4c3e4414aaf74540899de0b9e82239ef927c9710"


def fetch(task: str) -> Path:
    """The task's folder. Whole files outlast an interruption, and a whole folder needs the network no more."""
    root = cache_folder() / "human" / REVISION[:12]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f".{task}.lock"):  # jobs that start together fetch it once
        if not (complete := root / task / ".complete").exists():
            try:
                _download(task, root)
            except Exception as error:  # the hub's, its HTTP library's, or the disk's
                raise UserError(
                    f"Could not download {task} from {REPOSITORY}: {' '.join(repr(error).split()):.150}. The same "
                    "command continues the download. Without a network, copy that folder here and set demos.path."
                ) from error
            complete.touch()
    return root / task


def _download(task: str, root: Path) -> None:
    import huggingface_hub as hub

    api, where = hub.HfApi(os.environ.get("HF_ENDPOINT")), {"repo_type": "dataset", "revision": REVISION}
    listed = api.list_repo_tree(REPOSITORY, task, recursive=True, **where)  # type: ignore[arg-type]
    sizes = {entry.path: entry.size for entry in listed if isinstance(entry, hub.RepoFile)}
    say(f"The human demonstrations of {task} take {sum(sizes.values()) / 1e9:.1f} GB in {root / task}.")
    with progress_bar("Downloading", len(sizes), "file") as bar:
        for name, size in sizes.items():
            if not (root / name).is_file() or (root / name).stat().st_size != size:
                api.hf_hub_download(REPOSITORY, name, local_dir=root, force_download=True, **where)  # type: ignore[call-overload]
            bar.update()
