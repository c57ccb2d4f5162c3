"""What a result depends on, recorded with it."""

import hashlib
import json
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import joblib
import mujoco

from mjxbigym.env import Env
from mjxbigym.protocol import HOLD_STEPS, WARMUP_STEPS
from mjxbigym.sim.rendering import RENDERER
from mjxbigym.sim.scene import scene_digest


def fingerprint(env: Env) -> dict[str, Any]:
    """Results are comparable when their fingerprints are equal."""
    return {
        "task": env.task.name,
        **({"task_file": env.task.source} if env.task.source else {}),
        "scene": scene_digest(env.model),
        "physics": env.physics,
        "engine": env.engine_name,
        "mujoco": mujoco.__version__,
        "wbc": env.wbc.name,
        "wbc_weights": env.wbc.digest,
        "renderer": "blank" if env.blank_cameras else RENDERER,
        "warmup_steps": WARMUP_STEPS,
        "hold_steps": HOLD_STEPS,
        "time_limit": env.task.time_limit,
    }


def simulation_departures(env: Env) -> list[str]:
    """Where the choice of physics and controller is not upstream's."""
    choices = (("physics", env.physics, "reference"), ("wbc", env.wbc.name, "groot"))
    return [f"{key}={ours} (paper: {papers})" for key, ours, papers in choices if ours != papers]


def digest(record: object, length: int = 12) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:length]


def machine() -> dict[str, Any]:
    packages = {name: metadata.version(name) for name in ("mjxbigym", "jax", "mujoco", "flax", "optax", "numpy")}
    return {
        "device": jax.devices()[0].device_kind,
        "processor": _processor(),
        "cpu_cores": joblib.cpu_count(),
        "platform": platform.platform(),
        "versions": {"python": platform.python_version(), **packages},
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def describe_choices(env: Env) -> str:
    return (
        f"engine={env.engine_name} ({env.engine_reason}), wbc={env.wbc.name} ({env.wbc.reason}), physics={env.physics}"
    )
