"""NVIDIA's GR00T-WBC weights: finding, checking and reading the two ONNX files."""

import hashlib
import os
from pathlib import Path

import jax.numpy as jnp
import onnx
import pooch

from mjxbigym.errors import UserError
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.downloads import download
from mjxbigym.wbc.network import Layers, Network, Networks

URL = (
    "https://media.githubusercontent.com/media/NVlabs/GR00T-WholeBodyControl/"
    "021df739f0b36e514399f0030e3a195683a46383/decoupled_wbc/sim2mujoco/resources/robots/g1/policy/"
)
SHA256 = {
    "GR00T-WholeBodyControl-Balance.onnx": "f645da599d4ca3d29ed273c8f4712620bb680d34977469ca3aeabe5bb9631c18",
    "GR00T-WholeBodyControl-Walk.onnx": "7c82255b6905ffcc4468fa7f8ddcf7b70db168cf1042107ccab887cb6a8e5407",
}


def load_groot() -> Networks:
    return Networks(*(_read(locate(name)) for name in SHA256))


def check_groot() -> Path:
    """Fetch what is missing, and check the hashes. Returns the folder."""
    paths = [locate(name) for name in SHA256]
    for path in paths:
        _checked_content(path)
    return paths[0].parent


def locate(name: str) -> Path:
    """In `MJXBIGYM_WBC_DIR` if it is set, and otherwise in the cache, to which it is downloaded on first use."""
    folder = os.environ.get("MJXBIGYM_WBC_DIR")
    return Path(folder).expanduser() / name if folder else _fetch(name)


def cached(name: str) -> Path:
    return cache_folder() / "wbc" / name


def _fetch(name: str) -> Path:
    path = cached(name)

    def attempt() -> None:
        pooch.retrieve(URL + name, SHA256[name], name, path.parent, downloader=pooch.HTTPDownloader(timeout=20))

    if not path.exists():
        pooch.get_logger().setLevel("WARNING")
        with filling(path.parent):
            download(
                attempt,
                f"NVIDIA's controller from {URL}{name}",
                f"Try again, or put {' and '.join(SHA256)} in a folder and set MJXBIGYM_WBC_DIR to it. "
                "wbc=builtin needs no download, but is not the paper's controller.",
            )
    return path


def _checked_content(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"{path} is missing. Point MJXBIGYM_WBC_DIR at a folder with {' and '.join(SHA256)}.")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256[path.name]:
        raise UserError(
            f"{path} is corrupt, or is not the file that BiGym 2.0 uses: its SHA-256 differs. "
            f"Replace it with {URL}{path.name}, or use wbc=builtin."
        )
    return content


def _read(path: Path) -> Network:
    tensors = onnx.load_from_string(_checked_content(path)).graph.initializer
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

    def layers(part: str, depth: int) -> Layers:
        names = [f"{part}.{2 * index}" for index in range(depth)]
        return tuple((jnp.asarray(arrays[f"{name}.weight"].T), jnp.asarray(arrays[f"{name}.bias"])) for name in names)

    return Network(layers("estimator", 3), layers("actor", 4))
