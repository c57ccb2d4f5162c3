"""One training run, from its settings to a folder of checkpoints."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import filelock
import jax
import numpy as np

from mjxbigym.agents.actor import Actor
from mjxbigym.budget import Budget
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.demos.scripted import REVISION
from mjxbigym.demos.store import scripted_demos
from mjxbigym.env import Env, make
from mjxbigym.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.progress import say
from mjxbigym.provenance import describe_choices, digest, fingerprint, machine, simulation_departures
from mjxbigym.replay import Replay
from mjxbigym.runs import RECORD, RunRecord, Status
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.demo_replay import fit_scaling, replay_with_demos
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.tracking import Tracker

_CHUNK_SECONDS = 1.0  # how long the compiled loop runs between looks from the host; results do not depend on it
_LOSS_INTERVAL = 250  # interactions between lines of losses, besides the line at each checkpoint


def train(config: TrainConfig, overrides: Sequence[str] = ()) -> Path:
    """Returns the run's folder. `overrides` describes the settings that are not the defaults, for the record."""
    env = make(config.task, config.num_envs, config.engine, config.wbc, config.physics, config.max_contacts)
    say(describe_choices(env))
    record = _first_record(config, env, overrides)
    folder = Path(config.out).expanduser() / config.agent.name / config.task / record.recipe / f"seed_{config.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {folder}. Wait for it, or choose another seed.") from None
    with lock:
        if _is_finished(folder):
            say(f"This run is already finished: {folder}")
            return folder
        if config.preset == "paper" and jax.default_backend() == "cpu":
            say("On a CPU, a full run at the paper's settings takes weeks. preset=quick learns in minutes.")
        say(f"Writing to {folder}")
        demos = scripted_demos(env, config.demos.count)
        record = replace(record, demos=record.demos | {"seeds": [demo.seed for demo in demos]})
        record.write(folder)
        try:
            _spend_budget(config, env, demos, folder, record)
        except BaseException as error:
            status: Status = "stopped" if isinstance(error, KeyboardInterrupt) else "failed"
            replace(RunRecord.read(folder), status=status).write(folder)
            raise
    say(f"Finished. To score it: mjxbigym evaluate runs={config.out}")
    return folder


def _first_record(config: TrainConfig, env: Env, overrides: Sequence[str]) -> RunRecord:
    settings = asdict(replace(config, engine=env.engine_name, wbc=env.wbc.name))
    shared = {key: value for key, value in settings.items() if key not in ("task", "seed", "out")}
    return RunRecord(
        status="running",
        interactions=0,
        updates=0,
        recipe=f"{config.preset}-{digest(shared, 6)}",
        config=settings,
        departures=[f"demos={config.demos.source} (paper: human)", *simulation_departures(env), *overrides],
        choices=describe_choices(env),
        demos={"source": config.demos.source, "revision": REVISION},
        fingerprint=fingerprint(env),
        machine=machine(),
    )


def _is_finished(folder: Path) -> bool:
    """Refuses a folder where starting again would overwrite checkpoints."""
    if (folder / RECORD).exists() and RunRecord.read(folder).status == "finished":
        return True
    if any((folder / "checkpoints").glob("*")):
        raise UserError(
            f"{folder} holds the checkpoints of an unfinished run with these settings. "
            "Delete that folder to start again, or choose another out= to keep it."
        )
    return False


def _spend_budget(config: TrainConfig, env: Env, demos: Sequence[Episode], folder: Path, record: RunRecord) -> None:
    budget = Budget(config.budget.interactions)
    actor = Actor(config.agent.build(env.action_size), config.agent, fit_scaling(env, demos))
    replay = _size_replay(env, demos, budget, config.agent.replay_capacity)
    say(f"Replay takes {replay.bytes / 1e9:.1f} GB on the {jax.default_backend().upper()}.")
    replay_state = replay_with_demos(replay, env, demos, actor.scaling)
    say("Compiling, which takes up to a few minutes with MJX.")
    loop = OnlineLoop(env, actor, replay, replay_state, config.seed)
    loop.advance(0)  # compiles, so that the first estimate of the time left is a fair one

    steps, losses_due = 1, _LOSS_INTERVAL
    with Checkpoints(folder, writable=True) as checkpoints, Tracker(folder, budget) as tracker:
        while not budget.exhausted:
            started = time.monotonic()
            steps = min(steps, math.ceil((losses_due - budget.interactions) / env.num_envs))
            tally, finished = loop.advance(budget.grant(steps * env.num_envs))
            steps = math.ceil(_CHUNK_SECONDS * tally.interactions / env.num_envs / (time.monotonic() - started))
            budget = budget.charge(int(tally.interactions), int(tally.updates))
            _check_finite(tally.metrics, budget)
            tracker.record(budget, tally, finished)
            if budget.at_checkpoint:
                params = actor.agent.policy_params(loop.state.agent)
                _check_finite(params, budget)
                checkpoints.save(budget, params, actor.scaling)
            if budget.at_checkpoint or budget.exhausted or budget.interactions >= losses_due:
                tracker.write_losses(budget)
                losses_due = budget.interactions + _LOSS_INTERVAL
                status: Status = "finished" if budget.exhausted else "running"
                replace(record, status=status, interactions=budget.interactions, updates=budget.updates).write(folder)


def _size_replay(env: Env, demos: Sequence[Episode], budget: Budget, capacity: int) -> Replay:
    """No larger than the run needs, up to `capacity` steps of its own."""
    steps = budget.steps_per_env(env.num_envs)
    kept = min(steps, max(capacity // env.num_envs, env.task.time_limit))
    first_rows = kept // 20 + 2  # each episode takes one extra row; this is enough if they average 20 steps
    return Replay(
        env.state_size, env.action_size, sum(len(demo) + 1 for demo in demos), env.num_envs, kept + first_rows
    )


def _check_finite(tree: object, budget: Budget) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise UserError(
            f"Training diverged by interaction {budget.interactions}: a loss or a weight is not finite. "
            "The earlier checkpoints are intact. Try a lower agent.learning_rate."
        )
