"""What `mjxbigym doctor` checks. It downloads nothing, and leaves nothing behind."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import jax
import mujoco
import numpy as np

from mjxbigym.env import make
from mjxbigym.errors import UserError
from mjxbigym.evaluation.jobs import usual_batch
from mjxbigym.runtime.cache import cache_folder
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.runtime.machine import machine
from mjxbigym.sim.engines import choose_engine, warp_obstacle
from mjxbigym.wbc import groot
from mjxbigym.wbc.controller import STANDING_HEIGHT

Verdict = Literal["ok", "note", "FAIL"]
_REINSTALL = "Install mjxbigym again in a fresh environment."
_ROOM = 10e9  # bytes; what a run at the paper's size may hold while it trains


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    text: str


def examine(out: Path) -> Iterator[Finding]:
    checks: dict[str, tuple[Callable[[], tuple[Verdict, str]], str]] = {
        "devices": (_devices, "Check the driver with nvidia-smi, or set JAX_PLATFORMS=cpu."),
        "versions": (_versions, _REINSTALL),
        "simulation": (_simulation, _REINSTALL),
        "video": (_video, "Install it with: pip install 'imageio[ffmpeg]'. Or evaluate with video=false."),
        "controller": (_controller, ""),
        "demos": (_demos, "Set MJXBIGYM_CACHE to a folder that you can read."),
        "cache": (partial(_writable, cache_folder()), "Set MJXBIGYM_CACHE to a folder that you can write to."),
        "out": (partial(_writable, out), "Give out= a folder that you can write to."),
    }
    for subject, (check, remedy) in checks.items():
        try:
            yield Finding(subject, *check())
        except Exception as error:
            yield Finding(subject, "FAIL", f"{' '.join(str(error).split())} {remedy}".strip())


def _devices() -> tuple[Verdict, str]:
    found = f"{jax.local_device_count()} x {jax.devices()[0].device_kind}"
    if on_cpu():
        text = f"{found}; engine=auto takes native."
        if shutil.which("nvidia-smi"):
            remedy = "install the cuda extra (cuda12 for a driver older than R580), and ask for a GPU"
            return "note", f"{text} An NVIDIA driver is installed but unused: {remedy}."
        return "ok", text
    (to_train, _), (to_score, reason) = (choose_engine("auto", "reference", size) for size in (1, usual_batch()))
    text = f"{found}; engine=auto trains on {to_train}, and scores on {to_score}: {reason}."
    return "ok" if warp_obstacle() is None else "note", text


def _versions() -> tuple[Verdict, str]:
    return "ok", ", ".join(f"{name} {version}" for name, version in machine()["versions"].items())


def _simulation() -> tuple[Verdict, str]:
    """The robot stands up, and its head camera shows the sphere where MuJoCo's own ray casting finds it."""
    env = make("reach_target_single", wbc="builtin")
    state = env.reset([0])
    data = mujoco.MjData(env.model)
    data.qpos = state.qpos[0]
    data.mocap_pos = state.physics.mocap_pos[0]
    mujoco.mj_forward(env.model, data)
    if abs(data.qpos[2] - STANDING_HEIGHT) > 0.02:
        raise UserError(f"The pelvis settles at {data.qpos[2]:.3f} m, not at {STANDING_HEIGHT} m.")
    red, green, _ = np.moveaxis(np.asarray(env.observe(state).rgb[0, 0], float), -1, 0)
    drawn = red > 3 * green + 10
    cast = np.zeros(red.shape, bool)
    camera = data.camera("head")
    geom = np.zeros(1, np.int32)
    middle = (len(red) - 1) / 2
    focal = len(red) / 2 / np.tan(np.radians(env.model.camera("head").fovy[0] / 2))
    for row, column in np.ndindex(red.shape):
        ray = camera.xmat.reshape(3, 3) @ (column - middle, middle - row, -focal)
        mujoco.mj_ray(env.model, data, camera.xpos, ray, np.array([1, 1, 1, 0, 0, 0], np.uint8), True, -1, geom)
        cast[row, column] = geom[0] == env.model.geom("red/sphere").id
    if not cast.any() or (drawn != cast).sum() > 0.05 * cast.sum():
        raise UserError(f"The camera shows the sphere on {drawn.sum()} pixels, and MuJoCo finds it on {cast.sum()}.")
    return "ok", f"The robot stands on {env.config.engine}, and {env.renderer_edition} renders what MuJoCo's rays find."


def _video() -> tuple[Verdict, str]:
    import imageio_ffmpeg

    return "ok", f"ffmpeg {imageio_ffmpeg.get_ffmpeg_version()}"


def _controller() -> tuple[Verdict, str]:
    if not os.environ.get("MJXBIGYM_WBC_DIR") and not all(groot.cached(name).exists() for name in groot.SHA256):
        return "note", "NVIDIA's weights will be downloaded on first use. With no network, set MJXBIGYM_WBC_DIR."
    groot.load_groot()
    return "ok", "NVIDIA's weights are here, and match their hashes."


def _demos() -> tuple[Verdict, str]:
    tasks = {path.parents[1].name for path in cache_folder().glob("demos/*/*/1.npz")}
    return "ok", f"Cached for {len(tasks)} of the tasks. Others are made on first use, or by: mjxbigym demos"


def _writable(folder: Path) -> tuple[Verdict, str]:
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
        probe.write(b"probe")
    text = f"{folder} is writable, with {(free := shutil.disk_usage(nearest).free) / 1e9:.0f} GB free."
    return ("ok", text) if free >= _ROOM else ("note", f"{text} A run at the paper's size may need {_ROOM / 1e9:.0f}.")
