"""What a result depends on, recorded with it."""

import platform
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import joblib
import mujoco

from mjxbigym.env import Env
from mjxbigym.identity import differing_keys, digest
from mjxbigym.protocol import HOLD_STEPS, WARMUP_STEPS
from mjxbigym.tasks.content import changed_parts, official_time_limit

OF_THE_TASK = ("scene", "rules", "layouts", "time_limit")  # the keys of a fingerprint that say what the task is


def fingerprint(env: Env) -> dict[str, Any]:
    """Results are comparable when their fingerprints are equal."""
    env.check_model()
    return {
        "task": env.task.name,
        **env.task_content,
        "physics": env.physics,
        "models": env.scene,
        "engine": env.engine_name,
        "mujoco": mujoco.__version__,
        "wbc": env.wbc.name,
        "wbc_weights": env.wbc.digest,
        "renderer": "blank" if env.blank_cameras else env.renderer.edition,
        "warmup_steps": WARMUP_STEPS,
        "hold_steps": HOLD_STEPS,
        "time_limit": env.task.time_limit,
    }


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Between two fingerprints, each by the name that a user knows it by, with both of its values."""
    keys = list(differing_keys(now, then))
    if "physics" in keys or "models" in keys:  # either changes the scene's digest too
        keys = [key for key in keys if key != "scene"]
    return [("scene" if key == "models" else key, then.get(key), now.get(key)) for key in keys]


def filed_name(env: Env) -> str:
    """The task's name in results. One that only borrows an official name gets a digest after it."""
    conditions = fingerprint(env)
    if not (changed := changed_parts(conditions)):
        return env.task.name
    return f"{env.task.name}~{digest([conditions[part] for part in changed], 6)}"


def simulation_departures(env: Env, reference: str = "paper") -> list[str]:
    """Where the task, the physics, the look and the controller are not upstream's."""
    time_limit = official_time_limit(env.task.name) or env.task.time_limit
    choices = (
        ("physics", env.physics, "reference"),
        ("scene", env.scene, "upstream"),
        ("renderer", env.renderer_name, "opengl"),
        ("wbc", env.wbc.name, "groot"),
        ("time_limit", env.task.time_limit, time_limit),
    )
    departures = [f"{key}={ours} ({reference}: {theirs})" for key, ours, theirs in choices if ours != theirs]
    if changed := changed_parts(fingerprint(env)):
        departures.append(f"{filed_name(env)} differs from {env.task.name} in its {' and '.join(changed)}")
    return departures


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
        f"engine={env.engine_name} ({env.engine_reason}), wbc={env.wbc.name} ({env.wbc.reason}), "
        f"physics={env.physics}, scene={env.scene}, renderer={env.renderer_name}"
    )
