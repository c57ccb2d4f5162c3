"""Whether a command has been run before, and what has changed since."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mjxbigym.agents.agent import stored_agent_config
from mjxbigym.env import Env
from mjxbigym.env.released import upgraded_fingerprint
from mjxbigym.errors import UserError
from mjxbigym.runs.record import RunRecord, read_runs
from mjxbigym.runtime.identity import differing_keys, digest
from mjxbigym.runtime.progress import say
from mjxbigym.sim.engines import choose_physics
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.records import (
    automatic_settings,
    binding_settings,
    origin_method,
    recorded_settings,
    rollout_methods,
)
from mjxbigym.training.resume import ResumeFolder
from mjxbigym.training.sizes import lane_rows


def earlier_choices(config: TrainConfig, task: str) -> dict[str, str]:
    """What `auto` stood for when this same command was first run, perhaps on another machine or in a past release."""
    automatic = automatic_settings(config)
    wanted = recorded_settings(replace(config, task=task))
    present = choose_physics(config.physics, config.engine)
    for found in sorted(_begun_runs(config, task).values(), key=lambda run: run.config["physics"] != present):
        keeps_physics = "physics" in found.automatic and config.physics == "auto" and config.on_change != "retrain"
        choices = {"physics": present} | {key: found.config[key] for key in automatic + ["physics"] * keeps_physics}
        renderer = found.config["renderer"] if config.renderer == "auto" else config.renderer
        is_alike = set(found.automatic) - {"physics"} == set(automatic)
        if is_alike and _has_settings(found, wanted | choices | {"renderer": renderer}):
            return choices
    return {}


def place_run(config: TrainConfig, env: Env, wanted: RunRecord) -> tuple[Path, RunRecord]:
    """The folder and the record to go on with. An earlier run is never overwritten, or taken for a changed one."""
    usual = Path(config.out).expanduser() / wanted.name
    begun = _begun_runs(config, env.task.name)
    earlier = {folder: found for folder, found in begun.items() if _is_same_command(found, wanted)}
    changes = {folder: list(_changes(found, wanted, config, env)) for folder, found in earlier.items()}
    if earlier:
        folder = min(earlier, key=lambda folder: len(changes[folder]))
        if not changes[folder] or config.on_change == "keep":
            return folder, _continued(earlier[folder], wanted, changes[folder])
        if config.on_change == "stop":
            keeping = "keep it as it is" if earlier[folder].status == "finished" else "continue it, in its own column"
            raise UserError(
                f"Since the run in {folder} began, {'; '.join(changes[folder])}. To train again beside it, add "
                f"on_change=retrain. To {keeping}, add on_change=keep."
            )
    content = digest([wanted.code, wanted.fingerprint, wanted.demos, wanted.rollouts, wanted.init_from], 6)
    folder = usual.with_name(f"{usual.name}-{content}") if _is_begun(usual) else usual
    if any((folder / "checkpoints").glob("*")):
        raise UserError(
            f"{folder} holds an unfinished run's checkpoints, but nothing to resume from. "
            "Delete that folder to start again, or choose another out= to keep it."
        )
    return folder, wanted


def shorter_run(config: TrainConfig, env: Env, wanted: RunRecord) -> tuple[Path, RunRecord] | None:
    """Find the longest finished run that this one would repeat with its first steps, and can go on from instead."""
    budget = config.fresh_budget
    runs = {f: run for f, run in _begun_runs(config, env.task.name).items() if run.budget_unit == budget.unit}
    for folder, found in sorted(runs.items(), key=lambda run: -getattr(run[1], budget.unit)):
        as_long = replace(found, config=found.config | {"budget": wanted.config["budget"]}, recipe="")
        is_shorter = found.status == "finished" and getattr(found, budget.unit) < budget.limit
        if not (is_shorter and _is_same_command(as_long, wanted)):
            continue
        if changes := found.changes + list(_changes(found, wanted, config, env)):
            say(f"{folder} has a smaller budget, but is not continued: {'; '.join(changes)}.")
        elif not ResumeFolder(folder).can_grow_to(lane_rows(config, env) if config.is_online else 1):
            say(f"{folder} has a smaller budget, but has not kept all that is needed to continue it.")
        else:
            return folder, found
    return None


def mention_other_code(config: TrainConfig, wanted: RunRecord) -> None:
    runs = _begun_runs(config, wanted.config["task"]).values()
    if others := [run for run in runs if run.recipe == wanted.recipe and run.code != wanted.code]:
        seeds = ", ".join(str(run.config["seed"]) for run in others)
        say(f"This run will not be averaged with those of other code that share its settings (seed {seeds}).")


def _begun_runs(config: TrainConfig, task: str) -> dict[Path, RunRecord]:
    runs = read_runs(Path(config.out, config.agent.name, task).expanduser())
    return {folder: record for folder, record in runs.items() if _is_begun(folder)}


def _is_begun(folder: Path) -> bool:
    return ResumeFolder(folder).exists() or (RunRecord.is_in(folder) and RunRecord.read(folder).status == "finished")


def _is_same_command(found: RunRecord, wanted: RunRecord) -> bool:
    def sources(record: RunRecord) -> tuple[list[str], str | None]:
        return rollout_methods(record.rollouts), origin_method(record.init_from, record.config["task"])

    return found.name == wanted.name or (sources(found) == sources(wanted) and _has_settings(found, wanted.config))


def _has_settings(found: RunRecord, settings: Mapping[str, Any]) -> bool:
    """A setting that the agent has gained since then counts as having had its default."""
    agent = found.config["agent"]
    if agent["schema"] == settings["agent"]["schema"] and agent.keys() != settings["agent"].keys():
        try:
            agent = asdict(stored_agent_config(agent))
        except UserError:  # it has no default, so only the code can tell the two apart
            agent = {key: agent.get(key, value) for key, value in settings["agent"].items()}
    return digest(binding_settings(found.config | {"agent": agent})) == digest(binding_settings(settings))


def _changes(found: RunRecord, wanted: RunRecord, config: TrainConfig, env: Env) -> Iterator[str]:
    if found.code is not None and (modules := list(differing_keys(found.code, wanted.code or {}))):
        yield f"the agent's code has changed ({', '.join(modules[:4])}{', ...' * (len(modules) > 4)})"
    then = upgraded_fingerprint(found.fingerprint, env)
    for key in differing_keys(then, wanted.fingerprint):
        if key in ("scene", "rules", "layouts"):
            yield f"the task has other {key}" if key != "scene" else "the task has another scene"
        elif key == "renderer":
            yield f"the images have changed (from {then[key]} to {wanted.fingerprint[key]})"
        elif key != "mujoco" or found.status != "finished":
            yield f"{key} was {then.get(key)} and is now {wanted.fingerprint.get(key)}"
    if found.code is None:
        same_demos = config.demos.fits_released(env.task, found.demos)
    else:
        same_demos = found.demos == wanted.demos
    if not same_demos:
        yield "the demonstrator's code has changed" if config.demos.source == "scripted" else "the data has changed"
    if sorted(run["digest"] for run in found.rollouts) != sorted(run["digest"] for run in wanted.rollouts):
        yield "the rollouts have changed"
    if found.init_from != wanted.init_from:
        yield "the run that it starts from has changed"


def _continued(found: RunRecord, wanted: RunRecord, changes: list[str]) -> RunRecord:
    if found.status == "finished":
        return found
    settings = wanted.config | {"label": wanted.config["label"] or found.config.get("label")}
    record = replace(found, status="running", config=settings, fingerprint=wanted.fingerprint)
    if not changes:
        return record
    content = {name: getattr(wanted, name) for name in ("code", "demos", "rollouts", "departures")}
    return replace(record, changes=found.changes + changes, **content)
