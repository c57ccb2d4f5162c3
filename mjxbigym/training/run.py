"""One training run, from its settings to a folder of checkpoints."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import jax

from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.env import Env, EnvConfig
from mjxbigym.env.episode import Episode, state_vectors
from mjxbigym.env.fingerprint import describe_choices
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.content import acting_digest, agent_content
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.devices import Devices, check_platform
from mjxbigym.runtime.locks import claimed
from mjxbigym.runtime.progress import say
from mjxbigym.tasks import get_task
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.dashboard import open_dashboard
from mjxbigym.training.earlier import earlier_choices, mention_other_code, place_run
from mjxbigym.training.learner import Learner, Loop
from mjxbigym.training.loading import load_replay
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop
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


def train(config: TrainConfig) -> Path:
    """Start or continue a run, and return its folder."""
    check_platform(config.platform)
    devices = Devices(config.devices)
    env = _make_env(config)
    check_sizes(config, env)
    rollouts = [] if config.rollouts is None else find_rollouts(Path(config.rollouts).expanduser(), env)
    wanted = first_record(config, env, rollouts)
    folder, record = place_run(config, env, wanted)
    if record.status != "finished":
        config.agent.check_data(fetch=True)
        check_demonstrations(config, env)
        acting = acting_digest(*agent_shapes(config.agent, env))
        folder.mkdir(parents=True, exist_ok=True)
        in_use = f"Another process is training in {folder}. Wait for it, or choose another seed."
        with claimed(folder / ".lease", in_use):
            placed, record = place_run(config, env, wanted)  # another process may have been here meanwhile
            if placed != folder:
                raise UserError(in_use)
            if record.status != "finished":
                _train_in(folder, replace(record, acting=acting), config, env, rollouts, devices)
                say(f"Finished {folder}")
                return folder
    ResumeFolder(folder).discard()
    say(f"This run is already finished: {folder}")
    return folder


def _train_in(
    folder: Path, record: RunRecord, config: TrainConfig, env: Env, rollouts: Sequence[Rollouts], devices: Devices
) -> None:
    if config.preset == "paper" and jax.default_backend() == "cpu":
        say("On a CPU, a full run at the paper's settings takes weeks. preset=quick learns in minutes.")
    mention_other_code(config, record)
    say(f"Writing to {folder}")
    demos, _ = config.demos.load(env)
    if config.agent.batch_sizes[1] and not any(demo.reward > 0 for demo in demos):
        raise UserError(f"{config.agent.name} needs demonstrations that succeed, and none of these does.")
    budget = replace(config.fresh_budget, interactions=sum(run.source.interactions for run in rollouts))
    record = replace(record, demo_seeds=[demo.seed for demo in demos])
    record.write(folder)
    with _noting_how_it_ends(folder), open_dashboard(config.wandb, record, folder, env) as dashboard:
        actor = Actor(config.agent, env.spec, env.action_size)
        recorded = demos + [episode for run in rollouts for episode in run.episodes]
        normalizer = Normalizer.fit(state_vectors(env, demos), env.action_low, env.action_high)
        learner = Learner(actor, normalizer, _make_replay(config, env, recorded), devices)
        loop = _make_loop(config, env, learner, recorded)
        Trainer(budget, loop, learner, folder, record).run(config.num_envs, dashboard)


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
    lanes = (env.num_envs, lane_rows(config, env)) if isinstance(config.agent, OnlineAgentConfig) else ()
    return Replay(env.spec, env.action_size, sum(len(episode) + 1 for episode in recorded), *lanes)


def _make_loop(config: TrainConfig, env: Env, learner: Learner, recorded: Sequence[Episode]) -> Loop:
    replay_state = load_replay(learner.replay, env, recorded, learner.normalizer)
    if learner.replay.lanes:
        return OnlineLoop(env, learner, replay_state, config.seed, config.updates_per_interaction)
    return OfflineLoop(learner, replay_state, config.seed)
