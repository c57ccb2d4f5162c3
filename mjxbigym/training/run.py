"""One training run, from its settings to a folder of checkpoints."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import jax

from mjxbigym.agents.actor import Actor
from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.agents.content import acting_digest, agent_content
from mjxbigym.devices import Devices, check_platform
from mjxbigym.env import Env, make
from mjxbigym.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.locks import claimed
from mjxbigym.progress import say
from mjxbigym.provenance import describe_choices
from mjxbigym.replay import Replay
from mjxbigym.runs import RunRecord
from mjxbigym.tasks import get_task
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.dashboard import open_dashboard
from mjxbigym.training.earlier import earlier_choices, mention_other_code, place_run
from mjxbigym.training.learning import Learner, Loop
from mjxbigym.training.loading import fit_scaling, load_replay
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.records import first_record
from mjxbigym.training.resumption import Resumption
from mjxbigym.training.rollouts import Rollouts, find_rollouts, online_runs
from mjxbigym.training.sizes import agent_shapes, check_demonstrations, check_sizes, lane_rows
from mjxbigym.training.spending import Spending


def check_data(config: TrainConfig) -> None:
    """That the run will find its task and its data. It starts no device, and makes and fetches nothing."""
    task = get_task(config.task)
    config.demos.check(task)
    config.agent.check_data(fetch=False)
    agent_content(config.agent)  # now, while the files are still those that were imported
    if config.rollouts is not None:
        online_runs(Path(config.rollouts).expanduser(), task.name)


def train(config: TrainConfig) -> Path:
    """Start or continue a run, and return its folder."""
    check_platform(config.platform)
    devices, env = Devices(config.devices), _make_env(config)
    check_sizes(config, env)
    rollouts = [] if config.rollouts is None else find_rollouts(Path(config.rollouts).expanduser(), env)
    wanted = first_record(config, env, rollouts)
    folder, record = place_run(config, env, wanted)
    if record.status != "finished":
        config.agent.check_data(fetch=True)
        check_demonstrations(config, env)
        acting = acting_digest(config.agent, *agent_shapes(config.agent, env))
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
    Resumption(folder).discard()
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
        actor = Actor(config.agent.build(env.action_size), config.agent, fit_scaling(env, demos))
        recorded = demos + [episode for run in rollouts for episode in run.episodes]
        loop = _make_loop(config, env, actor, recorded, devices)
        Spending(budget, loop, actor, folder, record).run(config.num_envs, dashboard)


def _make_env(config: TrainConfig) -> Env:
    task = get_task(config.task)
    earlier = earlier_choices(config, task.name)
    chosen = {"engine": config.engine, "wbc": config.wbc, "physics": config.physics} | earlier
    env = make(
        task,
        config.num_envs,
        chosen["engine"],
        chosen["wbc"],
        chosen["physics"],
        None if chosen["engine"] == "native" else config.max_contacts,
        config.blank_cameras,
        scene=config.scene,
        renderer=config.renderer,
    )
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


def _make_loop(config: TrainConfig, env: Env, actor: Actor, recorded: Sequence[Episode], devices: Devices) -> Loop:
    replay = Replay(env.state_size, env.action_size, sum(len(episode) + 1 for episode in recorded))
    if online := isinstance(config.agent, OnlineAgentConfig):
        replay = replace(replay, lanes=env.num_envs, lane_rows=lane_rows(config, env))
    learner, stored = Learner(actor, replay, devices), load_replay(replay, env, recorded, actor.scaling)
    return OnlineLoop(env, learner, stored, config.seed) if online else OfflineLoop(learner, stored, config.seed)
