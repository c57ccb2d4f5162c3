"""A run's record: making it from the settings, and reconciling it with what its folder already holds."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mjxbigym.env import Env
from mjxbigym.errors import UserError
from mjxbigym.provenance import describe_choices, digest, fingerprint, machine, simulation_departures
from mjxbigym.runs import RECORD, RunRecord
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.resumption import Resumption
from mjxbigym.training.rollouts import Rollouts

FREE_SETTINGS = ("out", "platform", "devices", "wandb", "dry_run")  # they change nothing that a run learns


def first_record(
    config: TrainConfig, env: Env, demos: dict[str, Any], rollouts: Sequence[Rollouts], overrides: Sequence[str]
) -> RunRecord:
    budget, sources = config.fresh_budget, [run.describe() for run in rollouts]
    settings = _settings(replace(config, task=env.task.name, engine=env.engine_name, wbc=env.wbc.name))
    # Rollouts enter the recipe by how they were made, so that runs on those of other tasks and seeds share it.
    made_by = sorted(f"{source['agent']} ({source['recipe']})" for source in sources)
    shared = _binding(settings) | {"task": None, "seed": None, "rollouts": made_by, "played_by": demos["source"]}
    if made_by:
        counts = ", ".join(f"{count} x {method}" for method, count in Counter(made_by).items())
        overrides = [*overrides, f"rollouts of {counts} (paper: none)"]
    scripted = [] if demos["source"] == "human" else [f"demos={demos['source']} (paper: human)"]
    return RunRecord(
        id=uuid.uuid4().hex,
        status="running",
        budget_unit=budget.unit,
        interactions=sum(run.source.interactions for run in rollouts),
        updates=0,
        recipe=f"{config.preset}-{digest(shared, 6)}",
        config=settings,
        departures=[*scripted, *simulation_departures(env), *overrides],
        automatic=_automatic(config),
        choices=describe_choices(env),
        demos=demos,
        demo_seeds=[],
        rollouts=sources,
        fingerprint=fingerprint(env),
        machine=machine(),
        resumed=[],
    )


def earlier_choices(config: TrainConfig, task: str) -> dict[str, str]:
    """What `auto` stood for when this same command was first run, perhaps on another machine."""
    automatic, wanted = _automatic(config), _binding(_settings(replace(config, task=task)))
    for path in sorted(Path(config.out, config.agent.name, task).expanduser().glob(f"*/seed_{config.seed}/{RECORD}")):
        found = RunRecord.read(path.parent)
        choices = {key: found.config[key] for key in automatic}
        begun = found.status == "finished" or Resumption(path.parent).exists()
        if begun and found.automatic == automatic and _binding(found.config) == wanted | choices:
            return choices
    return {}


def reconcile(folder: Path, wanted: RunRecord) -> RunRecord:
    """The record to go on with. Refuses a folder whose run is not the one wanted, or would be overwritten."""
    found = RunRecord.read(folder) if (folder / RECORD).exists() else None
    if found is not None and found.status == "finished":
        if found.fingerprint.get("task_file") != wanted.fingerprint.get("task_file"):
            raise UserError(f"{folder} holds a run on another version of the task's file. Choose another out=.")
        if (found.rollouts, found.demos.get("digest")) != (wanted.rollouts, wanted.demos.get("digest")):
            raise UserError(f"{folder} holds a run on other rollouts or data. Choose another seed, or another out=.")
        return found
    start_again = "Delete that folder to start again, or choose another out= to keep it."
    if found is not None and Resumption(folder).exists():
        if changes := list(_differences(_must_hold(found), _must_hold(wanted))):
            raise UserError(f"The run in {folder} cannot continue, because {'; '.join(changes)}. {start_again}")
        return replace(found, status="running")
    if any((folder / "checkpoints").glob("*")):
        raise UserError(f"{folder} holds an unfinished run's checkpoints, but nothing to resume from. {start_again}")
    return wanted


def _settings(config: TrainConfig) -> dict[str, Any]:
    return asdict(config) | {"budget": {config.fresh_budget.unit: config.fresh_budget.limit}}


def _automatic(config: TrainConfig) -> list[str]:
    return [key for key in ("engine", "wbc") if getattr(config, key) == "auto"]


def _binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Data is known by its content, and not by where it lies."""
    demos = {key: value for key, value in settings["demos"].items() if key != "path"}
    bound = {key: value for key, value in settings.items() if key not in FREE_SETTINGS}
    return bound | {"demos": demos, "rollouts": settings["rollouts"] is not None}


def _must_hold(record: RunRecord) -> dict[str, Any]:
    return _binding(record.config) | {"fingerprint": record.fingerprint, "data": record.demos, "from": record.rollouts}


def _differences(was: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**was, **now}:
        old, new = was.get(key), now.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _differences(old, new, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key} was {old} and is now {new}"
