"""A task by its content, and whether that is the benchmark's own.

`official.json` holds the content of the 20 tasks. After any change to the code that defines them,
`python -m mjxbigym.tasks.content` writes it again. That needs upstream's models.
"""

import functools
import json
import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np

from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS
from mjxbigym.runtime.identity import array_digest, differing_keys, digest
from mjxbigym.runtime.identity.code import source_digest
from mjxbigym.runtime.identity.traces import trace_digest
from mjxbigym.sim.content import scene_digest
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.scene import PHYSICS, SCENES, build_scene
from mjxbigym.tasks import BUILT_IN
from mjxbigym.tasks.task import Layout, Task

OFFICIAL = Path(__file__).with_name("official.json")
_LAYOUT_SEEDS = (*EVALUATION_SEEDS[:EVALUATION_EPISODES], *range(100))
_DEFINING_FILES = ("tasks/*.py", "sim/*.py", "sim/*.json", "sim/props/*.py", "sim/upstream/*.py", "sim/upstream/*.json")
_SOURCE = digest(  # as it was when it was imported
    [source_digest(path) for pattern in _DEFINING_FILES for path in sorted(OFFICIAL.parents[1].glob(pattern))]
)
_MADE_WITH = {"scene": f"MuJoCo {mujoco.__version__} on {platform.machine()}", "rules": f"JAX {jax.__version__}"}


def task_content(task: Task, model: mujoco.MjModel, physics: str, scene: str) -> dict[str, str]:
    """Digests of its scene, its rules and its layouts.

    Another version of MuJoCo or JAX may compile the same task otherwise. There, a built-in task whose source is
    unedited keeps its recorded digests.
    """
    content = {"scene": scene_digest(model), "rules": _rules_digest(task, model), "layouts": _layouts_digest(task)}
    official = _official()
    if official["source"] == _SOURCE and any(replace(task, time_limit=own.time_limit) == own for own in BUILT_IN):
        recorded = _official_content(task.name, physics, scene)
        content |= {part: recorded[part] for part in differing_keys(official["made_with"], _MADE_WITH)}
    return content


def changed_parts(fingerprint: dict[str, Any]) -> list[str]:
    """The parts in which a task that has an official name is not the official one.

    A shorter time limit is not among them, since it can only lower a score.
    """
    if fingerprint["task"] not in _official()["tasks"]:
        return []
    official = _official_content(fingerprint["task"], fingerprint["physics"], fingerprint["models"])
    changed = [part for part in ("scene", "rules", "layouts") if fingerprint[part] != official[part]]
    return changed + ["time_limit"] * (fingerprint["time_limit"] > official["time_limit"])


def official_time_limit(name: str) -> int | None:
    return _official()["tasks"].get(name, {}).get("time_limit")


def describe_built_in(scenes: Sequence[str] = SCENES) -> dict[str, Any]:
    """What `official.json` must hold."""
    tasks = {}
    for task in BUILT_IN:
        build = functools.partial(build_scene, task.props, touches=task.touches)
        tasks[task.name] = {
            "scene": {scene: {name: scene_digest(build(name, scene=scene)) for name in PHYSICS} for scene in scenes},
            "rules": _rules_digest(task, build()),
            "layouts": _layouts_digest(task),
            "time_limit": task.time_limit,
        }
    return {"source": _SOURCE, "made_with": _MADE_WITH, "tasks": tasks}


@functools.cache
def _official() -> dict[str, Any]:
    return json.loads(OFFICIAL.read_bytes())


def _official_content(name: str, physics: str, scene: str) -> dict[str, Any]:
    task = _official()["tasks"][name]
    return task | {"scene": task["scene"][scene][physics]}


def _rules_digest(task: Task, model: mujoco.MjModel) -> str:
    def first_world() -> Physics:
        rows = (np.zeros((1, *shape), np.float32) for shape in ((model.nq,), (model.nv,), (model.nmocap, 3)))
        return jax.tree.map(lambda field: field[0], Physics.unplaced(model, *rows))  # type: ignore[arg-type]

    world = jax.eval_shape(first_world)
    goals = [task.goal, task.failure, *(lamp.goal for lamp in task.lamps)]
    traces = [None if goal is None else trace_digest(goal.bind(model), world) for goal in goals]
    lamps = [(model.geom(lamp.geom).id, array_digest(np.array(lamp.colour, float))) for lamp in task.lamps]
    return digest([traces, lamps, [model.joint(name).id for name in task.pinned], task.torso_pitch], 16)


def _layouts_digest(task: Task) -> str:
    """A digest of what it draws on the evaluation seeds, and on a hundred others."""
    layouts = [_numbers(task.layout(np.random.RandomState(seed))) for seed in _LAYOUT_SEEDS]
    values = np.concatenate([np.ravel(value) for layout in layouts for value in layout.values()], dtype=float)
    return digest([[list(layout) for layout in layouts], array_digest(values)], 16)


def _numbers(layout: Layout) -> dict[str, Any]:
    parts: dict[str, Any] = {"spawn": layout.spawn}
    parts |= {f"joint {name}": value for name, value in layout.joints.items()}
    parts |= {f"position {name}": position for name, position in layout.positions.items()}
    parts |= {f"pose {name}": np.r_[place, turn.as_matrix().ravel()] for name, (place, turn) in layout.poses.items()}
    return dict(sorted(parts.items()))


if __name__ == "__main__":
    OFFICIAL.write_text(json.dumps(describe_built_in(), indent=1) + "\n", encoding="utf-8")
