"""What an evaluation scores: the runs below a folder, or a policy that needs no training."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import joblib

from mjxbigym.agents.agent import find_schema
from mjxbigym.agents.planner import Planner
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.demos.scripted import REVISION, ScriptedPolicy
from mjxbigym.env import Env, make
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.learned import LearnedPolicy
from mjxbigym.hardware import on_cpu
from mjxbigym.progress import say
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.provenance import describe_choices, digest, fingerprint, machine, simulation_departures
from mjxbigym.reports.loongforge import task_id
from mjxbigym.reports.records import Checkpoint, Entry
from mjxbigym.rollout import IdlePolicy, Policy
from mjxbigym.runs import RunRecord, find_runs
from mjxbigym.sim.engines import choose_engine
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.task import Task


@dataclass(frozen=True)
class Entrant:
    entry: Entry
    env: Env
    policy_at: Callable[[Checkpoint], Policy]
    alone: bool = False  # its policies hold processes or connections, so they play one at a time and are then closed
    repeated: int = 0  # of its first episodes are played again, and must succeed alike
    retries: int = 0  # of episodes that could not be scored


def usual_batch() -> int:
    """A CPU gains nothing from a large batch, and would pay for its empty slots at the end."""
    return max(16, 4 * joblib.cpu_count()) if on_cpu() else 500


def make_env(config: EvaluateConfig, task: Task, wbc: str, physics: str, blank_cameras: bool = False) -> Env:
    usual = min(usual_batch(), SCORED_CHECKPOINTS * config.episodes)
    size = config.num_envs or config.devices * math.ceil(usual / config.devices)
    # The engine is part of a result's fingerprint, so it must not change when more episodes are asked for.
    engine, reason = choose_engine(config.engine, physics, config.num_envs or usual_batch())
    max_contacts = None if engine == "native" else config.max_contacts
    env = make(task, size, engine, wbc, physics, max_contacts, blank_cameras, config.devices)
    env.engine_reason = reason
    say(f"{task.name}: {describe_choices(env)}")
    return env


def make_entry(config: EvaluateConfig, env: Env, method: str, identity: str, **fields: Any) -> Entry:
    """That of a policy with one run and no checkpoints, unless `fields` say otherwise."""
    conditions = fingerprint(env)
    provenance = {"evaluation": {"config": asdict(config), "machine": machine()}} | fields.pop("provenance", {})
    entry = Entry(
        task=env.task.name,
        task_id=task_id(env.task.name, list(TASKS)),
        method=method,
        run=method,
        fingerprint=digest(conditions),
        seed_base=config.seed_base,
        episodes=config.episodes,
        checkpoints=[None],
        identity=identity,
        conditions=conditions,
        departures=simulation_departures(env),
        provenance=provenance,
    )
    return replace(entry, **fields)


def untrained_entrant(config: EvaluateConfig, env: Env) -> Entrant:
    policy = ScriptedPolicy(env) if config.policy.name == "scripted" else IdlePolicy(env)
    return Entrant(make_entry(config, env, config.policy.name, f"revision {REVISION}"), env, lambda _: policy)


def trained_entrants(config: EvaluateConfig, chosen: Task | None) -> list[Entrant]:
    """A user's task file is run only when it is the one `chosen`, never because a run's record names it."""
    shared_env = cache(lambda name, *settings: make_env(config, chosen or get_task(name), *settings))
    records = _distinct_runs(Path(config.runs or "runs").expanduser(), chosen.name if chosen else None)
    agents = {digest(record.config["agent"]): record.config["agent"] for record in records.values()}

    @lru_cache(maxsize=4)  # each holds the frames of every slot
    def planner(env: Env, agent: str) -> Planner:
        return Planner(
            find_schema(agents[agent]["schema"])(**agents[agent]), env.action_size, env.num_envs, env.devices
        )

    def load(env: Env, folder: Path, step: Checkpoint) -> Policy:
        with Checkpoints(folder) as checkpoints:
            return LearnedPolicy(
                env, planner(env, digest(records[folder].config["agent"])), *checkpoints.load(step or 0)
            )

    entrants = []
    for folder, record in records.items():
        trained = record.config
        if config.wbc not in ("auto", trained["wbc"]):
            raise UserError(f"{folder} was trained with wbc={trained['wbc']} and is scored with it. Leave out wbc=.")
        if steps := _steps(folder):
            find_schema(trained["agent"]["schema"])
            physics = config.physics or trained["physics"]
            env = shared_env(trained["task"], trained["wbc"], physics, trained["blank_cameras"])
            entry = _entry_of_run(
                config, env, record, steps if config.checkpoints == "all" else steps[-SCORED_CHECKPOINTS:]
            )
            entrants.append(Entrant(entry, env, partial(load, env, folder)))
        else:
            say(f"Skipping {folder}, which has no checkpoints.")
    if not entrants:
        raise UserError(f"No run in {config.runs or 'runs'} has a checkpoint{f' for {chosen.name}' if chosen else ''}.")
    return entrants


def _distinct_runs(root: Path, task: str | None) -> dict[Path, RunRecord]:
    """A copy of a run is not another run. The one that has got furthest is taken."""
    found: dict[str, tuple[Path, RunRecord]] = {}
    for folder in find_runs(root):
        if task not in (None, (record := RunRecord.read(folder)).config["task"]):
            continue
        other_folder, other = found.setdefault(record.name, (folder, record))
        if other.id != record.id:
            raise UserError(
                f"{other_folder} and {folder} are two trainings with the same settings and seed. "
                "Point runs= at one of them, and give each its own out=."
            )
        if (record.updates, record.status == "finished") > (other.updates, other.status == "finished"):
            found[record.name] = folder, record
    return dict(found.values())


def _steps(folder: Path) -> list[int]:
    with Checkpoints(folder) as checkpoints:
        return checkpoints.steps()


def _entry_of_run(config: EvaluateConfig, env: Env, record: RunRecord, steps: list[int]) -> Entry:
    changed = [
        f"scored with {key}={value} (trained with {record.fingerprint.get(key)})"
        for key, value in fingerprint(env).items()
        if value != record.fingerprint.get(key)
    ]
    training = {name: getattr(record, name) for name in ("config", "demos", "rollouts", "fingerprint", "machine")}
    return make_entry(
        config,
        env,
        f"{record.config['agent']['name']} ({record.recipe})",
        record.id,
        run=record.name,
        checkpoints=steps,
        departures=record.departures + changed,
        flags=[] if record.status == "finished" else ["unfinished"],
        budget_unit=record.budget_unit,
        interactions=record.interactions,
        updates=record.updates,
        provenance={"training": training},
    )
