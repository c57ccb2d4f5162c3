"""The files of upstream's models: finding, downloading and checking them. `files.json` lists them with their hashes."""

import functools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch

from mjxbigym.errors import UserError
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.downloads import download
from mjxbigym.runtime.progress import progress_bar

URLS = {
    "bigym": "https://raw.githubusercontent.com/NeuracoreAI/bigym/"
    "14beb30318ad14c5d6723175c2ee2281129792af/bigym/envs/xmls/",
    "unitree": "https://raw.githubusercontent.com/unitreerobotics/unitree_ros/"
    "d6f13aad60320ce1d60a07b82a76b5a553f2a0a9/robots/g1_description/meshes/",
}
SHA256: dict[str, str] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
_AT_ONCE = 8  # downloads


def locate_models() -> Path:
    """`MJXBIGYM_MODELS_DIR` if it is set, and otherwise the cache, to which they are downloaded on first use."""
    if named := os.environ.get("MJXBIGYM_MODELS_DIR"):
        folder = Path(named).expanduser().absolute()
    else:
        _fetch(folder := cache_folder().absolute() / "models")
    _check(folder)
    return folder


def _fetch(folder: Path) -> None:
    def missing() -> list[str]:
        return [name for name in SHA256 if not (folder / name).exists()]

    if not missing():
        return
    pooch.get_logger().setLevel("WARNING")
    with filling(folder), ThreadPoolExecutor(_AT_ONCE) as pool:
        names = missing()  # another job may have fetched them meanwhile
        with progress_bar("Downloading upstream's models", len(names), "file") as bar:
            for _ in pool.map(functools.partial(_fetch_file, folder), names):
                bar.update()


def _fetch_file(folder: Path, name: str) -> None:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    download(
        lambda: pooch.retrieve(
            _url(name), SHA256[name], path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=20)
        ),
        "the models of scene=upstream",
        "Run `mjxbigym fetch` where there is a network, and set MJXBIGYM_MODELS_DIR to a copy of the folder that it "
        "names. scene=simple needs no download.",
    )


@functools.cache
def _check(folder: Path) -> None:
    for name, sha256 in SHA256.items():
        if not (path := folder / name).is_file():
            raise UserError(
                f"scene=upstream needs {path}, which is missing. Point MJXBIGYM_MODELS_DIR at the folder that holds "
                f"{' and '.join(URLS)}, or unset it to have them downloaded. scene=simple needs no files."
            )
        if pooch.file_hash(path) != sha256:
            raise UserError(f"{path} is not upstream's file: its SHA-256 differs. Replace it with {_url(name)}.")


def _url(name: str) -> str:
    source, _, path = name.partition("/")
    return URLS[source] + path
