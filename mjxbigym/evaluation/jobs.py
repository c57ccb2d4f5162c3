"""What an evaluation scores, and the environment in which it does so."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import joblib

from mjxbigym.demos.scripted import ScriptedPolicy, script_digest
from mjxbigym.env import Env, EnvConfig
from mjxbigym.env.episode import term_names
from mjxbigym.env.fingerprint import describe_choices, filed_name, fingerprint, simulation_departures
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.policies.idle import IdlePolicy
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.results.loongforge import task_id
from mjxbigym.results.records import Checkpoint, Entry
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.limits import Need, check_fit
from mjxbigym.runtime.machine import machine
from mjxbigym.runtime.progress import say
from mjxbigym.sim.engines import choose_engine, choose_physics
from mjxbigym.tasks import TASKS
from mjxbigym.tasks.task import Task


@dataclass(frozen=True)
class EvalJob:
    entry: Entry
    env: Env
    policy_at: Callable[[Checkpoint], Any]  # gives a `Policy` for the host or, if there is `learned`, its `Weights`
    learned: LearnedPolicy | None = None
    repeated: int = 0  # of its first episodes are played again, and must succeed alike
    retries: int = 0  # of episodes that could not be scored
    filmed: bool = True  # whether its last checkpoint gets videos and traces
    check_server: Callable[[Entry], None] | None = None  # refuses an entry on record whose episodes are another model's


def usual_batch() -> int:
    """A CPU gains little from a large batch, and would compile more sizes for it to shrink through."""
    return max(16, 4 * joblib.cpu_count()) if on_cpu() else 500


def make_env(config: EvaluateConfig, task: Task, **changes: Any) -> Env:
    """`changes` replace settings of `config`. Checkpoints are spread over the devices by their lanes instead."""
    settings = EnvConfig.of(vars(config) | {"scene": config.scene or "simple"}, **changes)
    physics = choose_physics(settings.physics, settings.engine)
    usual = min(usual_batch(), SCORED_CHECKPOINTS * config.episodes)
    size = config.num_envs or config.devices * math.ceil(usual / config.devices)
    Devices(config.devices).check_shares("num_envs", size)
    # The engine is part of a result's fingerprint, so it must not change when more episodes are asked for.
    engine, reason = choose_engine(settings.engine, physics, config.num_envs or usual_batch(), settings.scene)
    devices = 1 if config.policy.name == "checkpoints" else config.devices
    env = Env(task, size, EnvConfig.of(vars(settings), engine=engine, physics=physics), devices)
    check_fit([Need("the episodes in progress", size * env.episode_bytes, "Lower num_envs.")], on_host=True)
    env.engine_reason = reason
    say(f"{task.name}: {describe_choices(env)}")
    return env


def make_entry(
    config: EvaluateConfig,
    env: Env,
    method: str,
    identity: str,
    conditions: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Entry:
    """Make the entry of a policy with one run and no checkpoints, unless `fields` say otherwise.

    Results under other `conditions` stand beside each other. Those of another `identity` replace each other.
    """
    conditions = fingerprint(env) | dict(conditions or {})
    task = filed_name(env)
    entry = Entry(
        task=task,
        task_id=task_id(task, list(TASKS)),
        method=method,
        run=method,
        fingerprint=digest(conditions),
        seed_base=config.seed_base,
        episodes=config.episodes,
        checkpoints=[None],
        identity=identity,
        conditions=conditions,
        departures=simulation_departures(env, fields.get("reference", "paper")),
        provenance={"evaluation": {"config": asdict(config), "machine": machine()}},
        settings=vars(env.config),
        terms=term_names(env),
        one_layout=env.has_one_layout,
    )
    return replace(entry, **fields)


def baseline_job(config: EvaluateConfig, env: Env) -> EvalJob:
    if config.policy.name == "scripted":
        return EvalJob(make_entry(config, env, "scripted", script_digest(env.task)), env, lambda _: ScriptedPolicy(env))
    return EvalJob(make_entry(config, env, config.policy.name, "idle"), env, lambda _: IdlePolicy(env))
