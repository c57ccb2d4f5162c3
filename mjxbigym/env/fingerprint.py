"""What a result depends on, recorded with it."""

from collections.abc import Mapping
from typing import Any

import mujoco

from mjxbigym.env import Env
from mjxbigym.protocol import HOLD_STEPS, WARMUP_STEPS
from mjxbigym.runtime.identity import differing_keys, digest
from mjxbigym.tasks.content import changed_parts, official_time_limit

OF_THE_TASK = ("scene", "rules", "layouts", "time_limit")  # the keys of a fingerprint that say what the task is


def fingerprint(env: Env) -> dict[str, Any]:
    """Results are comparable when their fingerprints are equal."""
    env.check_usable()
    return {
        "task": env.task.name,
        **env.task_content,
        "physics": env.config.physics,
        "models": env.config.scene,
        "engine": env.config.engine,
        "mujoco": mujoco.__version__,
        "wbc": env.wbc.name,
        "wbc_weights": env.wbc.digest,
        "renderer": "blank" if env.config.blank_cameras else env.renderer_edition,
        "warmup_steps": WARMUP_STEPS,
        "hold_steps": HOLD_STEPS,
        "time_limit": env.task.time_limit,
        **{name: ours for name, (ours, _) in env.config.observation_changes.items()},
        **({"perturb": env.config.perturb} if env.config.perturbations else {}),
    }


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Between two fingerprints, each by the name that a user knows it by, with both of its values."""
    then, now = ({"perturb": "none"} | dict(each) for each in (then, now))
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
    """Where the task, the physics, the look, the controller and the observations are not upstream's."""
    time_limit = official_time_limit(env.task.name) or env.task.time_limit
    choices = (
        ("physics", env.config.physics, "reference"),
        ("scene", env.config.scene, "upstream"),
        ("renderer", env.config.renderer if env.config.cameras else "opengl", "opengl"),
        ("wbc", env.wbc.name, "groot"),
        ("time_limit", env.task.time_limit, time_limit),
        ("perturb", env.config.perturb, "none"),
        *((name, *values) for name, values in env.config.observation_changes.items()),
    )
    departures = [f"{key}={ours} ({reference}: {theirs})" for key, ours, theirs in choices if ours != theirs]
    if changed := changed_parts(fingerprint(env)):
        departures.append(f"{filed_name(env)} differs from {env.task.name} in its {' and '.join(changed)}")
    return departures


def describe_choices(env: Env) -> str:
    return (
        f"engine={env.config.engine} ({env.engine_reason}), wbc={env.wbc.name} ({env.wbc.reason}), "
        f"physics={env.config.physics}, scene={env.config.scene}, renderer={env.config.renderer}"
    )
