"""One training run, from its settings to a folder of checkpoints."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import filelock
import jax

from mjxbigym.agents.actor import Actor
from mjxbigym.agents.agent import OnlineAgentConfig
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
from mjxbigym.training.learning import Loop
from mjxbigym.training.loading import fit_scaling, load_replay
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.rollouts import EPISODES, Rollouts, find_rollouts
from mjxbigym.training.spending import spend


def train(config: TrainConfig, overrides: Sequence[str] = ()) -> Path:
    """Returns the run's folder. `overrides` describes the settings that are not the defaults, for the record."""
    env = make(
        config.task,
        config.num_envs,
        config.engine,
        config.wbc,
        config.physics,
        config.max_contacts,
        config.blank_cameras,
    )
    say(describe_choices(env))
    rollouts = [] if config.rollouts is None else find_rollouts(Path(config.rollouts).expanduser(), env)
    record = _first_record(config, env, rollouts, overrides)
    folder = Path(config.out).expanduser() / config.agent.name / env.task.name / record.recipe / f"seed_{config.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {folder}. Wait for it, or choose another seed.") from None
    with lock:
        if _is_finished(folder, record):
            say(f"This run is already finished: {folder}")
            return folder
        if config.preset == "paper" and jax.default_backend() == "cpu":
            say("On a CPU, a full run at the paper's settings takes weeks. preset=quick learns in minutes.")
        say(f"Writing to {folder}")
        demos = scripted_demos(env, config.demos.count)
        record = replace(record, demos=record.demos | {"seeds": [demo.seed for demo in demos]})
        record.write(folder)
        shutil.rmtree(folder / EPISODES, ignore_errors=True)  # of an attempt that stopped before its first checkpoint
        try:
            actor = Actor(config.agent.build(env.action_size), config.agent, fit_scaling(env, demos))
            loop = _make_loop(config, env, actor, demos + [episode for run in rollouts for episode in run.episodes])
            budget = replace(config.fresh_budget, interactions=record.interactions)
            spend(budget, loop, actor, config.num_envs, folder, record)
        except BaseException as error:
            status: Status = "stopped" if isinstance(error, KeyboardInterrupt) else "failed"
            replace(RunRecord.read(folder), status=status).write(folder)
            raise
    own_task = f" task={config.task}" if env.task.source else ""
    say(f"Finished. To score it: mjxbigym evaluate runs={config.out}{own_task}")
    return folder


def _first_record(config: TrainConfig, env: Env, rollouts: Sequence[Rollouts], overrides: Sequence[str]) -> RunRecord:
    budget, sources = config.fresh_budget, [run.describe() for run in rollouts]
    settings = asdict(replace(config, task=env.task.name, engine=env.engine_name, wbc=env.wbc.name)) | {
        "budget": {budget.unit: budget.limit}
    }
    # Rollouts enter the recipe by how they were made, so that runs on those of other tasks and seeds share it.
    made_by = sorted(f"{source['agent']} ({source['recipe']})" for source in sources)
    shared = {key: value for key, value in settings.items() if key not in ("task", "seed", "out")} | {
        "rollouts": made_by
    }
    if made_by:
        counts = ", ".join(f"{count} x {method}" for method, count in Counter(made_by).items())
        overrides = [*overrides, f"rollouts of {counts} (paper: none)"]
    return RunRecord(
        status="running",
        budget_unit=budget.unit,
        interactions=sum(run.source.interactions for run in rollouts),
        updates=0,
        recipe=f"{config.preset}-{digest(shared, 6)}",
        config=settings,
        departures=[f"demos={config.demos.source} (paper: human)", *simulation_departures(env), *overrides],
        choices=describe_choices(env),
        demos={"source": config.demos.source, "revision": REVISION},
        rollouts=sources,
        fingerprint=fingerprint(env),
        machine=machine(),
    )


def _is_finished(folder: Path, wanted: RunRecord) -> bool:
    """Refuses a folder where starting again would overwrite checkpoints."""
    if (folder / RECORD).exists() and (found := RunRecord.read(folder)).status == "finished":
        if found.fingerprint.get("task_file") != wanted.fingerprint.get("task_file"):
            raise UserError(f"{folder} holds a run on another version of the task's file. Choose another out=.")
        if found.rollouts != wanted.rollouts:
            raise UserError(f"{folder} holds a run on other rollouts. Choose another seed, or another out=.")
        return True
    if any((folder / "checkpoints").glob("*")):
        raise UserError(
            f"{folder} holds the checkpoints of an unfinished run with these settings. "
            "Delete that folder to start again, or choose another out= to keep it."
        )
    return False


def _make_loop(config: TrainConfig, env: Env, actor: Actor, recorded: Sequence[Episode]) -> Loop:
    replay = Replay(env.state_size, env.action_size, sum(len(episode) + 1 for episode in recorded))
    if online := isinstance(config.agent, OnlineAgentConfig):
        # No larger than the run needs. Each episode takes one extra row; there are enough if they average 20 steps.
        steps = config.fresh_budget.steps_per_env(env.num_envs)
        kept = min(steps, max(config.agent.replay_capacity // env.num_envs, env.task.time_limit))
        replay = replace(replay, lanes=env.num_envs, lane_rows=kept + kept // 20 + 2)
    stored = load_replay(replay, env, recorded, actor.scaling)
    say("Compiling, which takes up to a few minutes with MJX.")
    return (
        OnlineLoop(env, actor, replay, stored, config.seed)
        if online
        else OfflineLoop(actor, replay, stored, config.seed)
    )
