"""The runs below a folder, as an evaluation's jobs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mjxbigym.agents.agent import stored_agent_config
from mjxbigym.env import Env, EnvConfig
from mjxbigym.env.fingerprint import OF_THE_TASK, differences, fingerprint, simulation_departures
from mjxbigym.env.released import upgraded_fingerprint
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.jobs import EvalJob, make_entry, make_env
from mjxbigym.evaluation.losses import loss_curves
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.content import changed_acting, explain_changed_acting
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.policies.loaded import trained_settings
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.results.records import Entry
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints, load_weights, saved_steps
from mjxbigym.runs.paper import reference_for
from mjxbigym.runs.record import RunRecord, find_runs
from mjxbigym.runtime.identity import differing_keys, digest
from mjxbigym.runtime.limits import Need, check_fit
from mjxbigym.runtime.progress import say
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.task import Task


def checkpoint_jobs(config: EvaluateConfig, chosen: Task | None) -> list[EvalJob]:
    """A user's task file is run only when it is the one `chosen`, never because a run's record names it."""
    records = _scorable_runs(Path(config.runs or "runs").expanduser(), chosen)
    agents = {
        digest(record.config["agent"]): stored_agent_config(record.config["agent"]) for record in records.values()
    }
    envs: dict[str, Env] = {}

    shared_policy = cache(lambda env, agent: LearnedPolicy(env, Actor(agents[agent], env.spec, env.action_size)))
    jobs: dict[Path, EvalJob] = {}
    changed: dict[Path, RunRecord] = {}
    for folder, record in records.items():
        trained = record.config
        agent = digest(record.config["agent"])
        acting = changed_acting(folder, record)
        if acting is not None and config.on_change == "stop":
            changed[folder] = record
            continue
        settings = settings_for(folder, trained, config)
        if (key := digest([trained["task"], settings])) not in envs:
            envs[key] = make_env(config, chosen or get_task(trained["task"]), **settings)
        env = envs[key]
        check_playable(folder, record, env)
        check_fit([Need("frame stacks", env.num_envs * agents[agent].frame_stack * env.spec.bytes, "Lower num_envs.")])
        entry = _entry_of_run(config, env, folder, record, acting)
        jobs[folder] = EvalJob(entry, env, partial(load_weights, folder), shared_policy(env, agent))
    for folder, record in changed.items():
        if not any(job.entry.run == record.name for job in jobs.values()):
            raise UserError(explain_changed_acting(folder, record))
        say(f"Skipping {folder}, whose agent's code has changed and which has been trained again.")
    _check_distinct(jobs)
    return list(jobs.values())


def settings_for(folder: Path, trained: Mapping[str, Any], config: EnvConfig) -> dict[str, Any]:
    """A run is scored as it was trained, but for the physics, the look and the perturbation that are asked for."""
    usual = vars(EnvConfig())
    own = trained_settings(trained)
    for name in [name for name in own if name not in ("physics", "scene", "renderer")]:
        if getattr(config, name) not in (usual[name], own[name]):
            raise UserError(f"{folder} was trained with {name}={own[name]} and is scored with it. Leave out {name}=.")
    if config.scene not in (None, trained["scene"]):
        own["renderer"] = "auto"
    named = {"physics": config.physics, "scene": config.scene, "renderer": config.renderer}
    return own | {key: value for key, value in named.items() if value not in (None, "auto")}


def check_playable(folder: Path, record: RunRecord, env: Env) -> None:
    """A run plays its own task, or a variant of it that takes the same actions and gives the same observations."""
    task = env.task
    if not _is_for(task, record):
        raise UserError(f"{folder} was trained on {record.config['task']}, of which {task.name} is no variant.")
    if task.name != record.config["task"]:
        normalizer = load_weights(folder).normalizer
        if (len(normalizer.action_low), len(normalizer.state_mean)) != (env.action_size, env.state_size):
            raise UserError(
                f"{task.name} has other actions or another state than {folder} was trained with. "
                "Keep the torso_pitch of its task and, with privileged state, its props."
            )


def _is_for(task: Task, record: RunRecord) -> bool:
    return record.config["task"] in (task.name, task.variant_of)


def _scorable_runs(root: Path, chosen: Task | None) -> dict[Path, RunRecord]:
    """A run that cannot be scored is named, and does not hold up the others."""
    runs = {f: r for f, r in find_runs(root).items() if chosen is None or _is_for(chosen, r)}
    if chosen is not None and not runs:
        hint = " To score another task's runs on it, name that task in its variant_of." * (chosen.name not in TASKS)
        raise UserError(f"There is no run of {chosen.name} in {root}.{hint}")
    obstacles = {folder: _obstacle(folder, record, chosen) for folder, record in runs.items()}
    scorable = {folder: record for folder, record in runs.items() if obstacles[folder] is None}
    skipped = [f"{folder} cannot be scored. {obstacle}" for folder, obstacle in obstacles.items() if obstacle]
    if not scorable:
        raise UserError(skipped[0])
    for line in skipped:
        say(line)
    return scorable


def _obstacle(folder: Path, record: RunRecord, chosen: Task | None) -> str | None:
    if chosen is None and record.config["task"] not in TASKS:
        return f"{record.config['task']} is a task of your own, so give its file: task=mine.py."
    if not saved_steps(folder):
        return "It has no checkpoints."
    try:
        stored_agent_config(record.config["agent"])
    except UserError as error:
        return str(error)
    return None


def _check_distinct(jobs: Mapping[Path, EvalJob]) -> None:
    first_folders: dict[object, Path] = {}
    for folder, job in jobs.items():
        if (other := first_folders.setdefault(job.entry.key, folder)) != folder:
            raise UserError(
                f"{other} and {folder} are two trainings with the same settings and seed. "
                "Point runs= at one of them, and give each its own out=."
            )


def _entry_of_run(config: EvaluateConfig, env: Env, folder: Path, record: RunRecord, acting: str | None) -> Entry:
    with Checkpoints(folder) as checkpoints:
        saved = checkpoints.steps()
        steps = saved if config.checkpoints == "all" else saved[-SCORED_CHECKPOINTS:]
        weights = {str(step): checkpoints.digest(step) for step in steps}
    then = upgraded_fingerprint(record.fingerprint, env)
    now = fingerprint(env)
    differing = list(differing_keys(now, then))
    reference = reference_for(record.config)
    departures = [f"trained with {text}" if text.startswith("perturb=") else text for text in record.departures]
    departures += simulation_departures(env, reference)
    departures += [
        f"scored with {name}={new} (trained with {old})"
        for name, old, new in differences(then, now)
        if name != "perturb"
    ]
    other_images = ["the images have changed since training"] * ("renderer" in differing or "models" in differing)
    trained_on = {key: then.get(key) for key in differing if key in (*OF_THE_TASK, "wbc_weights", "renderer")}
    conditions = _lineage(record) | {
        "trained_on": trained_on and digest(trained_on, 6),
        "acting": acting and acting[:6],
        "variant_of": record.config["task"] != env.task.name and record.config["task"],
    }
    names = "config", "demos", "rollouts", "init_from", "code", "fingerprint", "machine"
    entry = make_entry(
        config,
        env,
        f"{record.config['agent']['name']} ({record.recipe})",
        record.id,
        conditions={key: value for key, value in conditions.items() if value},
        run=record.name,
        checkpoints=steps,
        weights=weights,
        reference=reference,
        departures=list(
            dict.fromkeys(other_images + departures + [f"while it trained, {change}" for change in record.changes])
        ),
        flags=_flags(record, saved) + ["scored by changed code"] * (acting is not None),
        budget_unit=record.budget_unit,
        interactions=record.interactions + record.inherited["interactions"],
        updates=record.updates + record.inherited["updates"],
        inherited=record.inherited,
        label=record.config.get("label"),
        of_preset=record.of_preset,
        losses=loss_curves(folder, record),
    )
    training = {name: getattr(record, name) for name in names}
    return replace(entry, provenance=entry.provenance | {"training": training})


def _lineage(record: RunRecord) -> dict[str, str | None]:
    """The code and the data behind a run, as far as it recorded them."""
    if record.code is None:
        return {"data": record.demos.get("digest", "")[:6]}
    sources = [*record.rollouts, *filter(None, [record.init_from])]
    data = [record.demos, sorted(str(source.get("code")) for source in sources)]
    is_one_dataset = "content" in record.demos and not sources
    return {"code": digest(record.code, 6), "data": record.demos["content"][:6] if is_one_dataset else digest(data, 6)}


def _flags(record: RunRecord, saved: list[int]) -> list[str]:
    flags = ["changed while it trained"] * bool(record.changes)
    if record.status != "finished":
        return ["unfinished", *flags]
    budget = Budget(record.config["budget"][record.budget_unit], record.budget_unit)
    is_whole = saved[-SCORED_CHECKPOINTS:] == list(budget.checkpoints[-SCORED_CHECKPOINTS:])
    fault = "without its last checkpoints" if record.continues is None else "continued, so on other checkpoints"
    return [fault] * (not is_whole) + flags
