"""One training run, from its settings to a folder of checkpoints."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.env import Env, EnvConfig
from mjxbigym.env.episode import Episode, state_vectors
from mjxbigym.env.fingerprint import describe_choices
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.content import acting_digest, agent_content
from mjxbigym.runs.record import EPISODES, RunRecord
from mjxbigym.runtime.devices import Devices, check_platform
from mjxbigym.runtime.locks import claimed
from mjxbigym.runtime.progress import say
from mjxbigym.runtime.signals import postponed
from mjxbigym.tasks import get_task
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.dashboard import open_dashboard
from mjxbigym.training.earlier import earlier_choices, mention_other_code, place_run, shorter_run
from mjxbigym.training.learner import Learner, Loop
from mjxbigym.training.loading import load_replay
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.origin import Origin, find_origin
from mjxbigym.training.records import first_record
from mjxbigym.training.replay import Replay
from mjxbigym.training.resume import ResumeFolder
from mjxbigym.training.rollouts import Rollouts, find_rollouts, online_runs
from mjxbigym.training.sizes import agent_shapes, check_demonstrations, check_sizes, lane_rows
from mjxbigym.training.trainer import Trainer
from mjxbigym.types import Normalizer


def check_data(config: TrainConfig) -> None:
    """Check that the run will find its task and its data. It starts no device, and makes and fetches nothing."""
    task = get_task(config.task)
    config.demos.check(task)
    config.agent.check_data(fetch=False)
    agent_content(config.agent)  # now, while the files are still those that were imported
    if config.rollouts is not None:
        online_runs(Path(config.rollouts).expanduser(), task.name)
    _origin(config, task.name)


def train(config: TrainConfig, preset: Mapping[str, Any] | None = None) -> Path:
    """Start or continue a run, and return its folder. `preset` holds the values that the preset gave, by key."""
    check_platform(config.platform)
    devices = Devices(config.devices)
    env = _make_env(config)
    check_sizes(config, env)
    rollouts = [] if config.rollouts is None else find_rollouts(Path(config.rollouts).expanduser(), env)
    origin = _origin(config, env.task.name)
    wanted = first_record(config, env, rollouts, origin, preset or {})
    folder, record = place_run(config, env, wanted)
    if record.status != "finished":
        config.agent.check_data(fetch=True)
        check_demonstrations(config, env)
        actor, shapes = agent_shapes(config.agent, env)
        if origin is not None:
            origin.check_fits(shapes)
        folder.mkdir(parents=True, exist_ok=True)
        in_use = f"Another process is training in {folder}. Wait for it, or choose another seed."
        with claimed(folder / ".lease", in_use):
            placed, record = place_run(config, env, wanted)  # another process may have been here meanwhile
            if placed != folder:
                raise UserError(in_use)
            if record.status != "finished":
                record = replace(record, acting=acting_digest(actor, shapes))
                if not ResumeFolder(folder).exists() and (shorter := shorter_run(config, env, wanted)):
                    record = _go_on_from(*shorter, folder, record)
                _train_in(folder, record, config, env, rollouts, origin, devices)
                _tidy(folder, config)
                say(f"Finished {folder}")
                return folder
    _tidy(folder, config)
    say(f"This run is already finished: {folder}")
    return folder


def _train_in(
    folder: Path,
    record: RunRecord,
    config: TrainConfig,
    env: Env,
    rollouts: Sequence[Rollouts],
    origin: Origin | None,
    devices: Devices,
) -> None:
    if config.preset == "paper" and jax.default_backend() == "cpu":
        say("On a CPU, a full run at the paper's settings takes weeks. preset=quick learns in minutes.")
    mention_other_code(config, record)
    say(f"Writing to {folder}")
    demos, _ = config.demos.load(env)
    if config.agent.batch_sizes[1] and demos and not any(demo.reward > 0 for demo in demos):
        raise UserError(f"{config.agent.name} needs demonstrations that succeed, and none of these does.")
    budget = replace(config.fresh_budget, interactions=record.interactions if rollouts else 0)
    record = replace(record, demo_seeds=[demo.seed for demo in demos])
    record.write(folder)
    with _noting_how_it_ends(folder), open_dashboard(config.wandb, record, folder, env) as dashboard:
        actor = Actor(config.agent, env.spec, env.action_size)
        recorded = demos + [episode for run in rollouts for episode in run.episodes]
        normalizer = _fit_normalizer(env, demos or recorded) if origin is None else origin.normalizer()
        learner = Learner(actor, normalizer, _make_replay(config, env, recorded), devices)
        loop = _make_loop(config, env, learner, recorded)
        if origin is not None and not ResumeFolder(folder).exists():
            loop.agent_state = devices.replicate(origin.agent_state(actor, loop.agent_state))
        Trainer(budget, loop, learner, folder, record).run(config.num_envs, dashboard)


def _origin(config: TrainConfig, task: str) -> Origin | None:
    return None if config.init_from is None else find_origin(Path(config.init_from).expanduser(), task, config.seed)


def _go_on_from(earlier: Path, finished: RunRecord, folder: Path, record: RunRecord) -> RunRecord:
    """Begin `folder` as a copy of a finished run, which stays as it is. Returns the record to go on with."""
    say(f"Going on from {earlier}, which had a smaller budget.")
    settings = record.config | {"label": record.config["label"] or finished.config.get("label")}
    record = replace(record, config=settings, continues=finished.name, resumed=finished.resumed)
    copy = folder / ".copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(earlier, copy, ignore=shutil.ignore_patterns(".*", "wandb"))
    with postponed():
        record.write(folder)
        for name in ("metrics.jsonl", EPISODES, "checkpoints", "resume"):
            if (copy / name).exists():
                shutil.rmtree(folder / name, ignore_errors=True)  # what an attempt that never saved has left
                (copy / name).replace(folder / name)
    shutil.rmtree(copy)
    return record


def _tidy(folder: Path, config: TrainConfig) -> None:
    """Apply the settings that can still change a finished run."""
    if not config.keep_resume:
        ResumeFolder(folder).discard()
    if config.label not in (None, (record := RunRecord.read(folder)).config.get("label")):
        replace(record, config=record.config | {"label": config.label}).write(folder)
        say(f"It is now labelled {config.label}. Evaluate it again to bring that into its results.")


def _fit_normalizer(env: Env, episodes: Sequence[Episode]) -> Normalizer:
    """With no episodes to take statistics from, the state stays in its own units."""
    if not episodes:
        return Normalizer(jnp.zeros(env.state_size), jnp.ones(env.state_size), env.action_low, env.action_high)
    return Normalizer.fit(state_vectors(env, episodes), env.action_low, env.action_high)


def _make_env(config: TrainConfig) -> Env:
    task = get_task(config.task)
    earlier = earlier_choices(config, task.name)
    env = Env(task, config.num_envs, EnvConfig.of(vars(config), **earlier))
    if "engine" in earlier:
        env.engine_reason = "as when the run began"
    if "wbc" in earlier:
        env.wbc = replace(env.wbc, reason="as when the run began")
    say(describe_choices(env))
    return env


@contextlib.contextmanager
def _noting_how_it_ends(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with contextlib.suppress(OSError):  # on a full disk, the first error is the one to report
            if (record := RunRecord.read(folder)).status != "finished":
                replace(record, status="stopped" if isinstance(error, KeyboardInterrupt) else "failed").write(folder)
        raise


def _make_replay(config: TrainConfig, env: Env, recorded: Sequence[Episode]) -> Replay:
    lanes = (env.num_envs, lane_rows(config, env)) if config.is_online else ()
    return Replay(env.spec, env.action_size, sum(len(episode) + 1 for episode in recorded), *lanes)


def _make_loop(config: TrainConfig, env: Env, learner: Learner, recorded: Sequence[Episode]) -> Loop:
    replay_state = load_replay(learner.replay, env, recorded, learner.normalizer)
    if learner.replay.lanes:
        return OnlineLoop(env, learner, replay_state, config.seed, config.updates_per_interaction)
    return OfflineLoop(learner, replay_state, config.seed)
