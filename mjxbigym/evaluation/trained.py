"""The runs below a folder, as an evaluation's entrants."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from mjxbigym.agents.agent import AgentConfig, stored_agent_config
from mjxbigym.agents.content import acting_digest, code_digests
from mjxbigym.agents.planner import Planner
from mjxbigym.budget import Budget
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.env import Env
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.entrants import Entrant, make_entry, make_env
from mjxbigym.evaluation.learned import LearnedPolicy
from mjxbigym.identity import differing_keys, digest
from mjxbigym.limits import FRAME_BYTES, Need, check_fit
from mjxbigym.paper import reference_for
from mjxbigym.progress import say
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.provenance import OF_THE_TASK, differences, fingerprint, simulation_departures
from mjxbigym.released import upgraded_fingerprint
from mjxbigym.reports.records import Checkpoint, Entry
from mjxbigym.rollout import Policy
from mjxbigym.runs import RunRecord, find_runs
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.task import Task


def trained_entrants(config: EvaluateConfig, chosen: Task | None) -> list[Entrant]:
    """A user's task file is run only when it is the one `chosen`, never because a run's record names it."""
    records = _scorable_runs(Path(config.runs or "runs").expanduser(), chosen)
    agents = {
        digest(record.config["agent"]): stored_agent_config(record.config["agent"]) for record in records.values()
    }
    shared_env = cache(lambda name, **settings: make_env(config, chosen or get_task(name), **settings))

    @lru_cache(maxsize=4)  # each holds the frames of every slot
    def planner(env: Env, agent: str) -> Planner:
        return Planner(agents[agent], env.action_size, env.num_envs, env.devices)

    def load(env: Env, agent: str, folder: Path, step: Checkpoint) -> Policy:
        with Checkpoints(folder) as checkpoints:
            return LearnedPolicy(env, planner(env, agent), *checkpoints.load(step or 0))

    entrants: dict[Path, Entrant] = {}
    changed: dict[Path, RunRecord] = {}
    for folder, record in records.items():
        trained, agent = record.config, digest(record.config["agent"])
        if config.wbc not in ("auto", trained["wbc"]):
            raise UserError(f"{folder} was trained with wbc={trained['wbc']} and is scored with it. Leave out wbc=.")
        acting = changed_acting(folder, record, agents[agent])
        if acting is not None and config.on_change == "stop":
            changed[folder] = record
            continue
        env = shared_env(trained["task"], **_settings_for(trained, config))
        check_fit([Need("frame stacks", env.num_envs * agents[agent].frame_stack * FRAME_BYTES, "Lower num_envs.")])
        entry = _entry_of_run(config, env, folder, record, acting)
        entrants[folder] = Entrant(entry, env, partial(load, env, agent, folder))
    for folder, record in changed.items():
        if not any(entrant.entry.run == record.name for entrant in entrants.values()):
            raise UserError(explain_changed_acting(folder, record))
        say(f"Skipping {folder}, whose agent's code has changed and which has been trained again.")
    _check_distinct(entrants)
    return list(entrants.values())


def _settings_for(trained: Mapping[str, Any], config: EvaluateConfig) -> dict[str, Any]:
    """A run is scored as it was trained, but for what the command names."""
    own = {key: trained[key] for key in ("wbc", "physics", "scene", "renderer", "blank_cameras")}
    if config.scene not in (None, trained["scene"]):
        own["renderer"] = "auto"
    named = {"physics": config.physics, "scene": config.scene, "renderer": config.renderer}
    return own | {key: value for key, value in named.items() if value not in (None, "auto")}


def changed_acting(folder: Path, record: RunRecord, agent: AgentConfig) -> str | None:
    """The digest of how the agent acts now, if that is not how it acted in training."""
    if record.code is None or code_digests(type(agent)).items() <= record.code.items():
        return None
    with Checkpoints(folder) as checkpoints:
        weights = checkpoints.load(checkpoints.steps()[-1])
    try:
        now = acting_digest(agent, *weights)
    except Exception as error:  # whatever the present code makes of weights that were not made for it
        raise UserError(
            f"The weights in {folder} do not fit its agent's present code ({type(error).__name__}). "
            "Restore the code that it was trained with, or move that folder away and train again."
        ) from error
    return None if now == record.acting else now


def explain_changed_acting(folder: Path, record: RunRecord) -> str:
    now = code_digests(type(stored_agent_config(record.config["agent"])))
    modules = [module for module, content in now.items() if content != (record.code or {}).get(module)]
    return (
        f"Since {folder} was trained, its agent has come to act by other code ({', '.join(modules[:4])}). To train "
        "again, repeat that command with on_change=retrain. To use the old weights with the present code, add "
        "on_change=keep here."
    )


def _scorable_runs(root: Path, chosen: Task | None) -> dict[Path, RunRecord]:
    """A run that cannot be scored is named, and does not hold up the others."""
    runs = {f: r for f, r in find_runs(root).items() if chosen is None or r.config["task"] == chosen.name}
    obstacles = {folder: _obstacle(folder, record, chosen) for folder, record in runs.items()}
    scorable = {folder: record for folder, record in runs.items() if obstacles[folder] is None}
    skipped = [f"{folder} cannot be scored. {obstacle}" for folder, obstacle in obstacles.items() if obstacle]
    if not scorable:
        raise UserError(skipped[0] if skipped else f"There is no run of {chosen and chosen.name} in {root}.")
    for line in skipped:
        say(line)
    return scorable


def _obstacle(folder: Path, record: RunRecord, chosen: Task | None) -> str | None:
    if chosen is None and record.config["task"] not in TASKS:
        return f"{record.config['task']} is a task of your own, so give its file: task=mine.py."
    with Checkpoints(folder) as checkpoints:
        if not checkpoints.steps():
            return "It has no checkpoints."
    try:
        stored_agent_config(record.config["agent"])
    except UserError as error:
        return str(error)
    return None


def _check_distinct(entrants: Mapping[Path, Entrant]) -> None:
    first_folders: dict[object, Path] = {}
    for folder, entrant in entrants.items():
        if (other := first_folders.setdefault(entrant.entry.key, folder)) != folder:
            raise UserError(
                f"{other} and {folder} are two trainings with the same settings and seed. "
                "Point runs= at one of them, and give each its own out=."
            )


def _entry_of_run(config: EvaluateConfig, env: Env, folder: Path, record: RunRecord, acting: str | None) -> Entry:
    with Checkpoints(folder) as checkpoints:
        saved = checkpoints.steps()
        steps = saved if config.checkpoints == "all" else saved[-SCORED_CHECKPOINTS:]
        weights = {str(step): checkpoints.digest(step) for step in steps}
    then, now = upgraded_fingerprint(record.fingerprint, env), fingerprint(env)
    differing = list(differing_keys(now, then))
    reference = reference_for(record.config)
    departures = [*record.departures, *simulation_departures(env, reference)]
    departures += [f"scored with {name}={new} (trained with {old})" for name, old, new in differences(then, now)]
    other_images = ["the images have changed since training"] * ("renderer" in differing or "models" in differing)
    trained_on = {key: then.get(key) for key in differing if key in (*OF_THE_TASK, "wbc_weights", "renderer")}
    conditions = _lineage(record) | {
        "trained_on": trained_on and digest(trained_on, 6),
        "acting": acting and acting[:6],
    }
    names = "config", "demos", "rollouts", "code", "fingerprint", "machine"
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
        interactions=record.interactions,
        updates=record.updates,
    )
    training = {name: getattr(record, name) for name in names}
    return replace(entry, provenance=entry.provenance | {"training": training})


def _lineage(record: RunRecord) -> dict[str, str | None]:
    """The code and the data behind a run, as far as it recorded them."""
    if record.code is None:
        return {"data": record.demos.get("digest", "")[:6]}
    data = [record.demos, sorted(str(source.get("code")) for source in record.rollouts)]
    is_one_dataset = "content" in record.demos and not record.rollouts
    return {"code": digest(record.code, 6), "data": record.demos["content"][:6] if is_one_dataset else digest(data, 6)}


def _flags(record: RunRecord, saved: list[int]) -> list[str]:
    flags = ["changed while it trained"] * bool(record.changes)
    if record.status != "finished":
        return ["unfinished", *flags]
    budget = Budget(record.config["budget"][record.budget_unit], record.budget_unit)
    is_whole = saved[-SCORED_CHECKPOINTS:] == list(budget.checkpoints[-SCORED_CHECKPOINTS:])
    return ["without its last checkpoints"] * (not is_whole) + flags
