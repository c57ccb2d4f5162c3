"""Recognising what runs and results of `run.json` 3 and `evaluation.json` 2 were made with.

They recorded digests of fewer things than we do now. Such a record is taken to mean the present task or dataset if
the digest that it would have recorded for that is the one it holds.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from mjxbigym.env import Env
from mjxbigym.provenance import fingerprint

_MODEL_FIELDS = (
    "body_parentid body_pos body_quat body_mass body_ipos body_inertia cam_pos cam_quat cam_fovy "
    "jnt_type jnt_axis jnt_pos jnt_range dof_damping dof_armature dof_frictionloss "
    "actuator_gainprm actuator_forcerange exclude_signature geom_bodyid geom_type geom_size geom_pos geom_rgba "
    "geom_contype geom_conaffinity geom_condim geom_priority geom_friction geom_solref geom_solimp"
)
_OPTIONS = "timestep noslip_iterations integrator cone impratio iterations"


def released_fingerprint(env: Env) -> dict[str, Any]:
    kept = {key: value for key, value in fingerprint(env).items() if key not in ("rules", "layouts")}
    if env.task.file is not None:
        kept["task_file"] = hashlib.sha256(env.task.file.path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
    return kept | {"scene": _scene_digest(env.model)}


def upgraded_fingerprint(stored: dict[str, Any], env: Env) -> dict[str, Any]:
    """`stored`, in today's terms as far as it describes the task of `env`."""
    if "rules" in stored:
        return stored
    then, now = released_fingerprint(env), fingerprint(env)
    upgraded = {key: value for key, value in stored.items() if key != "task_file"}
    if stored["scene"] == then["scene"]:
        upgraded["scene"] = now["scene"]
    if stored.get("task_file") == then.get("task_file"):
        upgraded |= {key: now[key] for key in ("rules", "layouts")}
    return upgraded


def released_dataset_digest(metadata: dict[str, Any], files: Sequence[Path]) -> str:
    parts = [json.dumps(metadata, sort_keys=True).encode()]
    for path in files:
        with path.open("rb") as file:
            file.seek(max((size := path.stat().st_size) - 2**16, 0))
            parts += [str(size).encode(), file.read()]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def _scene_digest(model: mujoco.MjModel) -> str:
    values = [getattr(model, name) for name in _MODEL_FIELDS.split()]
    values += [getattr(model.opt, name) for name in _OPTIONS.split()]
    flat = np.concatenate([np.ravel(value) for value in values], dtype=np.float64)
    return hashlib.sha256(np.rint(flat * 987_653.137).astype("<i8").tobytes()).hexdigest()[:16]
