"""The hardware and the versions that a run or a result records."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import joblib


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
