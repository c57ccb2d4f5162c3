"""The record with which a run begins."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from mjxbigym.env import Env
from mjxbigym.env.config import OBSERVATION_SETTINGS, EnvConfig
from mjxbigym.env.fingerprint import describe_choices, fingerprint, simulation_departures
from mjxbigym.policies.content import agent_content
from mjxbigym.runs.paper import data_departures, reference_for, setting_departures
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.machine import machine
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.origin import Origin
from mjxbigym.training.rollouts import Rollouts

# They change nothing that is learnt.
_FREE_SETTINGS = ("out", "platform", "devices", "wandb", "dry_run", "on_change", "keep_resume", "label")
# Runs from before a setting existed had its default, so it binds only with another value.
_LATER_SETTINGS = {
    **{name: getattr(EnvConfig(), name) for name in (*OBSERVATION_SETTINGS, "perturb")},
    **{"updates_per_interaction": 1, "offline": False},
}


def first_record(
    config: TrainConfig, env: Env, rollouts: Sequence[Rollouts], origin: Origin | None, preset: Mapping[str, Any]
) -> RunRecord:
    """`preset` holds the values that the preset gave, by their dotted keys."""
    demos = config.demos.describe(env.task)
    sources = [run.describe() for run in rollouts]
    init_from = None if origin is None else origin.describe()
    chosen = {name: getattr(env.config, name) for name in ("engine", "wbc", "physics", "renderer")}
    settings = recorded_settings(replace(config, task=env.task.name)) | chosen
    made_by = rollout_methods(sources)
    shared = binding_settings(settings) | {
        "task": None,
        "seed": None,
        "rollouts": made_by,
        "played_by": demos["source"],
    }
    reference = reference_for(settings)
    departures = data_departures(demos, reference) + simulation_departures(env, reference)
    if made_by:
        counts = ", ".join(f"{count} x {method}" for method, count in Counter(made_by).items())
        departures.append(f"rollouts of {counts} ({reference}: none)")
    if init_from is not None:
        shared["init_from"] = origin_method(init_from, env.task.name)
        departures.append(f"init_from={shared['init_from']} ({reference}: none)")
    departures += setting_departures(settings)
    of_preset = tuple(f"{key}={value} (" for key, value in preset.items())
    return RunRecord(
        id=uuid.uuid4().hex,
        status="running",
        budget_unit=config.fresh_budget.unit,
        interactions=_cost_of(rollouts, origin),
        updates=0,
        recipe=f"{config.preset}-{digest(shared, 6)}",
        config=settings,
        departures=departures,
        automatic=automatic_settings(config),
        choices=describe_choices(env),
        demos=demos,
        demo_seeds=[],
        rollouts=sources,
        fingerprint=fingerprint(env),
        machine=machine(),
        resumed=[],
        code=agent_content(config.agent),
        of_preset=[departure for departure in departures if departure.startswith(of_preset)],
        init_from=init_from,
    )


def recorded_settings(config: TrainConfig) -> dict[str, Any]:
    return asdict(config) | {"budget": {config.fresh_budget.unit: config.fresh_budget.limit}}


def automatic_settings(config: TrainConfig) -> list[str]:
    return [key for key in ("engine", "wbc") if getattr(config, key) == "auto"]


def binding_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the settings that can change a result. Data is known by its content, and not by where it lies."""
    unset = [*_FREE_SETTINGS, "init_from"]  # which binds by the run that it names
    unset += [name for name, default in _LATER_SETTINGS.items() if settings.get(name) == default]
    bound = {key: value for key, value in settings.items() if key not in unset}
    # The sizes of buffers and microbatches change nothing either, so they count as unset.
    return bound | {
        "max_contacts": None,
        "agent": {key: None if key == "samples_per_pass" else value for key, value in settings["agent"].items()},
        "demos": {key: settings["demos"][key] for key in ("source", "count")},
        "rollouts": settings["rollouts"] is not None,
    }


def rollout_methods(sources: Sequence[Mapping[str, Any]]) -> list[str]:
    """Rollouts enter the recipe by how they were made, so that runs on those of other tasks and seeds share it."""
    return sorted(f"{source['agent']} ({source['recipe']})" for source in sources)


def origin_method(init_from: Mapping[str, Any] | None, task: str) -> str | None:
    """The run that another on this `task` started from enters the recipe in the same way."""
    if init_from is None:
        return None
    where = f" on {init_from['task']}" * (init_from["task"] != task)
    when = f" at {init_from['checkpoint']}" * (init_from["checkpoint"] is not None)
    return f"{init_from['agent']} ({init_from['recipe']}){where}{when}"


def _cost_of(rollouts: Sequence[Rollouts], origin: Origin | None) -> int:
    """Count the interactions behind `rollouts`, but for those that the weights of `origin` already carry."""
    paid = origin.record.id if origin is not None and origin.checkpoint is None else None
    sources = [run.source for run in rollouts if run.source.id != paid]
    return sum(source.interactions + source.inherited["interactions"] for source in sources)
