"""What an evaluation scores: the runs below a folder, or a policy that needs no training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from mjxbigym.agents.agent import find_schema
from mjxbigym.budget import Unit
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.env import Env, make
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.learned import LearnedPolicy
from mjxbigym.progress import say
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.provenance import describe_choices, fingerprint, simulation_departures
from mjxbigym.rollout import IdlePolicy, Policy
from mjxbigym.runs import RunRecord, find_runs
from mjxbigym.tasks import TASKS, get_task

EnvMaker = Callable[[str, str, str, bool], Env]  # from the task, controller, physics and `blank_cameras`


@dataclass(frozen=True)
class Entrant:
    method: str  # its column of the table
    run: str  # tells it from the others of its method
    env: Env
    checkpoints: list[int | None]
    policy_at: Callable[[int | None], Policy]
    departures: list[str]
    budget_unit: Unit | None = None
    interactions: int = 0
    updates: int = 0


def find_entrants(config: EvaluateConfig) -> list[Entrant]:
    """Everything is found and checked here, before anything is played."""

    # A user's task file is run only when the user names it, never because a run's record does.
    chosen = None if config.task is None else get_task(config.task)

    @cache
    def make_env(task: str, wbc: str, physics: str, blank_cameras: bool) -> Env:
        size = min(config.num_envs, config.episodes)
        env = make(chosen or task, size, config.engine, wbc, physics, config.max_contacts, blank_cameras)
        say(f"{task}: {describe_choices(env)}")
        return env

    config = replace(config, task=chosen.name if chosen else None)
    if config.policy.name != "checkpoints":
        return [_untrained(config, make_env)]
    entrants = list(_runs(config, make_env))
    if not entrants:
        raise UserError(
            f"No run in {config.runs or 'runs'} has a checkpoint{f' for {config.task}' if config.task else ''}."
        )
    return entrants


def _untrained(config: EvaluateConfig, make_env: EnvMaker) -> Entrant:
    name = config.policy.name
    if config.runs is not None:
        raise UserError(f"policy={name} does not use runs=. Leave out one of the two.")
    if config.checkpoints != "last_five":
        raise UserError(f"policy={name} has no checkpoints. Leave out checkpoints=.")
    if config.task is None:
        raise UserError(f"policy={name} needs a task. Add task= with one of: {', '.join(TASKS)}.")
    env = make_env(config.task, config.wbc, config.physics or "fast", False)
    policy = ScriptedPolicy(env) if name == "scripted" else IdlePolicy(env)
    return Entrant(name, f"{name}/{config.task}", env, [None], lambda _: policy, simulation_departures(env))


def _runs(config: EvaluateConfig, make_env: EnvMaker) -> Iterator[Entrant]:
    root = Path(config.runs or "runs").expanduser()
    for folder in find_runs(root):
        record = RunRecord.read(folder)
        trained = record.config
        if config.task not in (None, trained["task"]):
            continue
        if config.wbc not in ("auto", trained["wbc"]):
            raise UserError(f"{folder} was trained with wbc={trained['wbc']} and is scored with it. Leave out wbc=.")
        with Checkpoints(folder) as checkpoints:
            steps = checkpoints.steps()
        if not steps:
            say(f"Skipping {folder}, which has no checkpoints.")
            continue
        env = make_env(trained["task"], trained["wbc"], config.physics or trained["physics"], trained["blank_cameras"])
        policy = LearnedPolicy(env, find_schema(trained["agent"]["schema"])(**trained["agent"]))
        # Such a run gets a column of its own, so that it is never averaged with whole ones.
        flag = "" if record.status == "finished" else ", unfinished"
        flag += "" if len(steps) >= SCORED_CHECKPOINTS else f", {len(steps)} of {SCORED_CHECKPOINTS} checkpoints"
        changed = [
            f"scored with {key}={value} (trained with {record.fingerprint.get(key)})"
            for key, value in fingerprint(env).items()
            if value != record.fingerprint.get(key)
        ]
        yield Entrant(
            method=f"{trained['agent']['name']} ({record.recipe}{flag})",
            run=folder.relative_to(root).as_posix() if folder != root else folder.resolve().name,
            env=env,
            checkpoints=[*(steps if config.checkpoints == "all" else steps[-SCORED_CHECKPOINTS:])],
            policy_at=partial(_load, policy, folder),
            departures=record.departures + changed,
            budget_unit=record.budget_unit,
            interactions=record.interactions,
            updates=record.updates,
        )


def _load(policy: LearnedPolicy, folder: Path, step: int) -> Policy:
    with Checkpoints(folder) as checkpoints:
        return policy.load(*checkpoints.load(step))
