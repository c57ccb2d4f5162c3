"""Recognising what runs of `run.json` 3 were made with.

They recorded digests of fewer things than we do now. Such a record is taken to mean the present task or dataset if it
holds the digest that it would have recorded for that. `released.json` has those of the built-in tasks' scenes.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mjxbigym.env import Env
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.tasks.content import changed_parts

_SCENES = json.loads(Path(__file__).with_suffix(".json").read_bytes())


def upgraded_fingerprint(stored: dict[str, Any], env: Env) -> dict[str, Any]:
    """`stored`, in today's terms as far as it describes the task of `env`. Its renderer is no longer today's."""
    if "rules" in stored:
        return stored
    now = fingerprint(env)
    file = env.task.file
    upgraded = {key: value for key, value in stored.items() if key != "task_file"} | {"models": "simple"}
    file_digest = file and hashlib.sha256(file.path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
    if stored.get("task_file") == file_digest:
        upgraded |= {key: now[key] for key in ("rules", "layouts")}
        is_unedited = file is not None or stored["scene"] in _SCENES.get(env.task.name, {}).values()
        if (
            is_unedited
            and not changed_parts(now)
            and (env.config.physics, env.config.scene) == (stored["physics"], "simple")
        ):
            upgraded["scene"] = now["scene"]
    return upgraded


def released_dataset_digest(metadata: dict[str, Any], files: Sequence[Path]) -> str:
    parts = [json.dumps(metadata, sort_keys=True).encode()]
    for path in files:
        with path.open("rb") as file:
            file.seek(max((size := path.stat().st_size) - 2**16, 0))
            parts += [str(size).encode(), file.read()]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]
