"""The episode that `play` or `view` is asked for. `conf/episode.yaml` gives and explains the settings."""

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import Env, EnvConfig, EnvState
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import differences, fingerprint
from mjxbigym.errors import UserError, check_choice, check_count, check_within, unknown_choice
from mjxbigym.evaluation.states import StatesFile
from mjxbigym.evaluation.trained import check_playable, settings_for
from mjxbigym.policies.callback import CallbackPolicy
from mjxbigym.policies.idle import IdlePolicy
from mjxbigym.policies.loaded import LoadedPolicy
from mjxbigym.protocol import EVALUATION_SEEDS
from mjxbigym.results.episodes import Episodes
from mjxbigym.results.gathering import stores_below
from mjxbigym.results.records import Checkpoint, Entry
from mjxbigym.rollout.host_loop import Policy, play
from mjxbigym.runs.checkpoints import Checkpoints, choose_step
from mjxbigym.runs.record import episode_path, find_run
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.task import Task

Watcher = Callable[[EnvState], None]  # is shown each state of an episode as it is played

_BASELINES: dict[str, Callable[[Env], Policy]] = {"scripted": ScriptedPolicy, "idle": IdlePolicy}
_MAY_DIFFER = ("engine", "mujoco", "renderer", "wbc", "wbc_weights")  # for recorded states to be shown


@dataclass(kw_only=True)
class EpisodeChoice(EnvConfig):
    run: str | None
    checkpoint: int | None
    seed: int | None
    task: str | None
    demo: int | None
    demos: DemosConfig
    training_episode: int | None
    scores: str
    on_change: str
    scene: str | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("on_change", self.on_change, ["stop", "keep"])
        check_within("seed", self.seed or 0, 0, 2**32 - 1)
        for name in ("demo", "training_episode"):
            check_count(name, getattr(self, name) or 0, least=0)
            if getattr(self, name) is not None and (self.seed, self.checkpoint) != (None, None):
                raise UserError(f"{name}= is an episode that has been recorded. Leave out seed= and checkpoint=.")
        if (self.run is None) == (self.demo is None) or (self.demo is not None and self.task is None):
            raise UserError("Give run= with a run's folder or a scored policy's name, or else task= with demo=0.")
        if self.demo is not None and self.training_episode is not None:
            raise UserError("training_episode= needs a run=, in place of demo=.")

    def env(self, task: Task, **settings: Any) -> Env:
        return Env(task, 1, EnvConfig.of(vars(self) | {"scene": self.scene or "simple"}, **settings))


@dataclass(frozen=True)
class Playback:
    title: str
    episode: Episode
    how: str  # it came about, in a few words


class Source(abc.ABC):
    """Episodes that go by a number, such as a policy's by their seeds."""

    env: Env
    unit: str  # what the number is
    first: int  # the one to show unless another is asked for

    @abc.abstractmethod
    def get(self, number: int, watcher: Watcher | None = None) -> Playback:
        """`watcher` is called only if the episode has to be played."""


def open_source(choice: EpisodeChoice) -> Source:
    if choice.demo is not None:
        return _Demonstrations(choice, choice.demo)
    if choice.training_episode is not None:
        return _TrainingEpisodes(choice, choice.training_episode)
    return _RunEpisodes(choice) if Path(str(choice.run)).expanduser().is_dir() else _NamedEpisodes(choice)


class _Demonstrations(Source):
    unit = "Demonstration"

    def __init__(self, choice: EpisodeChoice, first: int):
        self.env = choice.env(get_task(str(choice.task)))
        self.first = first
        self._demos = choice.demos

    def get(self, number: int, watcher: Watcher | None = None) -> Playback:
        check_count("demo", number, least=0)
        demos = replace(self._demos, count=number + 1)
        episode = demos.load(self.env)[0][number]
        title = f"{self.env.task.name}, demonstration {number}, seed {episode.seed}"
        return Playback(title, episode, demos.describe(self.env.task)["source"])


class _TrainingEpisodes(Source):
    unit = "Training episode"

    def __init__(self, choice: EpisodeChoice, first: int):
        self._folder, self._record = find_run(Path(str(choice.run)).expanduser(), "run")
        trained = self._record.config
        settings = settings_for(self._folder, trained, choice) | {"perturb": trained.get("perturb", "none")}
        self.env = choice.env(_task_of(trained["task"], choice), **settings)
        self.first = first

    def get(self, number: int, watcher: Watcher | None = None) -> Playback:
        if not (path := episode_path(self._folder, number)).exists():
            count = len(list(path.parent.glob("[0-9]*.npz")))
            raise UserError(f"{self._folder} has {count} training episodes, numbered from 0, and not {number}.")
        episode = Episode.load(path, "Copy the run again from where it was made.")
        return Playback(f"{self._record.name}, training episode {number}", episode, "as it was played in training")


@dataclass(frozen=True)
class _Scored:
    """An entry of some folder of results."""

    folder: Path
    entry: Entry
    episodes: Episodes


class _PolicyEpisodes(Source):
    """A policy's episodes by their seeds: as they were scored if their states were kept, and otherwise played now."""

    unit = "Seed"

    def __init__(self, name: str, env: Env, scored: list[_Scored], choice: EpisodeChoice):
        self.env = env
        self._name = name
        self._choice = choice
        self._scored = [each for each in scored if _shows(env, each.entry, choice)]
        self.first = self._first_failure() if choice.seed is None else choice.seed

    @abc.abstractmethod
    def _checkpoint(self) -> Checkpoint: ...

    @abc.abstractmethod
    def _policy(self, checkpoint: Checkpoint, seed: int) -> Policy: ...

    def _scored_at(self, checkpoint: Checkpoint) -> list[_Scored]:
        return self._scored

    def get(self, number: int, watcher: Watcher | None = None) -> Playback:
        self.env.lay_out(number)  # which checks it
        checkpoint = self._checkpoint()
        parts = [self._name, f"checkpoint {checkpoint}" * (checkpoint is not None), f"seed {number}"]
        parts += [f"perturb={self.env.config.perturb}" * bool(self.env.config.perturbations)]
        title = ", ".join(filter(None, parts))
        for each in self._scored_at(checkpoint):
            if (episode := StatesFile(each.folder, each.entry, checkpoint).find(number)) is not None:
                return Playback(title, episode, f"as it was scored in {each.folder}")
        policy = self._policy(checkpoint, number)
        (episode,) = play(self.env, _Watched(policy, watcher) if watcher else policy, [number])
        return Playback(title, episode, f"played now, with engine={self.env.config.engine}")

    def _first_failure(self) -> int:
        checkpoint = self._checkpoint()
        rows = [row for each in self._scored_at(checkpoint) for row in each.episodes.rows(checkpoint).to_pylist()]
        return min(rows, key=lambda row: row["success"])["seed"] if rows else EVALUATION_SEEDS.start


class _RunEpisodes(_PolicyEpisodes):
    def __init__(self, choice: EpisodeChoice):
        preferred = (
            {} if choice.task is None else {"task": get_task(choice.task).variant_of or get_task(choice.task).name}
        )
        self._folder, record = find_run(Path(str(choice.run)).expanduser(), "run", **preferred)
        task = _task_of(record.config["task"], choice)
        env = choice.env(task, **settings_for(self._folder, record.config, choice))
        check_playable(self._folder, record, env)
        self._loaded: LoadedPolicy | None = None
        name = record.name + f" on {task.name}" * (task.name != record.config["task"])
        super().__init__(name, env, _scored_in(choice, lambda entry: entry.identity == record.id), choice)

    def _checkpoint(self) -> int:
        """With none named, it is the newest at this moment, so a run can be watched as it trains."""
        return choose_step(self._folder, self._choice.checkpoint)

    def _scored_at(self, checkpoint: Checkpoint) -> list[_Scored]:
        with Checkpoints(self._folder) as checkpoints:
            weights = checkpoints.digest(checkpoint or 0)
        return [each for each in self._scored if each.entry.weights.get(str(checkpoint)) == weights]

    def _policy(self, checkpoint: Checkpoint, seed: int) -> Policy:
        if self._loaded is None or self._loaded.checkpoint != checkpoint:
            self._loaded = LoadedPolicy(self._folder, checkpoint, self._choice.on_change)
        return CallbackPolicy(self.env, self._loaded, frames=1)


class _NamedEpisodes(_PolicyEpisodes):
    """Any policy in the results, by its `run` or its `method`. Only the two baselines can be played anew."""

    def __init__(self, choice: EpisodeChoice):
        name = str(choice.run)
        everything = _scored_in(choice, lambda entry: bool(entry.settings))
        named = [each for each in everything if name in (each.entry.run, each.entry.method)]
        if not named and name not in _BASELINES:
            known = [*_BASELINES, *dict.fromkeys(each.entry.run for each in everything)]
            raise UserError(
                f"{name} is no folder, and no policy in {choice.scores}. {unknown_choice('run', name, known)}"
            )
        tasks = list(dict.fromkeys(each.entry.conditions["task"] for each in named))
        if choice.task is None and len(tasks) != 1:
            raise UserError(
                f"Say which task {name} is to be shown on, with task=. It has results on {tasks or 'none'}."
            )
        task = _task_of(tasks[0], choice) if choice.task is None else get_task(choice.task)
        named = [each for each in named if each.entry.conditions["task"] == task.name and _is_asked_for(each, choice)]
        if len(runs := list(dict.fromkeys(each.entry.run for each in named))) > 1:
            raise UserError(f"{name} has {len(runs)} runs. Give run= one of them: {', '.join(runs)}.")
        named.sort(key=lambda each: len(each.entry.departures))
        if name in _BASELINES:
            env = choice.env(task)
        elif named:
            env = choice.env(task, **named[0].entry.settings | {"engine": "native", "wbc": "builtin"})
        else:
            raise UserError(f"{name} has not been scored on {task.name} with these settings. Evaluate it first.")
        super().__init__(f"{name} on {task.name}", env, named, choice)

    def _checkpoint(self) -> Checkpoint:
        scored = [
            checkpoint for each in self._scored for checkpoint in each.entry.checkpoints if checkpoint is not None
        ]
        return max(scored, default=None) if self._choice.checkpoint is None else self._choice.checkpoint

    def _policy(self, checkpoint: Checkpoint, seed: int) -> Policy:
        if (baseline := _BASELINES.get(str(self._choice.run))) is None:
            raise UserError(
                f"{self._choice.scores} has no states of {self._name} for seed {seed} and this checkpoint, or the task "
                "has changed since. Evaluate it on that seed, or give run= its folder if it is a trained run."
            )
        return baseline(self.env)


class _Watched(Policy):
    def __init__(self, policy: Policy, watcher: Watcher):
        self._policy = policy
        self._watcher = watcher

    def begin(self, slot: int, seed: int) -> None:
        self._policy.begin(slot, seed)

    def act(self, state: EnvState, slots: np.ndarray) -> ArrayLike:
        self._watcher(state)
        return self._policy.act(state, slots)


def _task_of(trained_on: str, choice: EpisodeChoice) -> Task:
    """A user's task file is run only when it is named, never because a record names it."""
    if choice.task is None and trained_on not in TASKS:
        raise UserError(f"{trained_on} is a task of your own, so give its file: task=mine.py.")
    return get_task(choice.task or trained_on)


def _scored_in(choice: EpisodeChoice, is_wanted: Callable[[Entry], bool]) -> list[_Scored]:
    stores = stores_below(Path(choice.scores).expanduser())
    found = [(store, entry) for store in stores for entry in store.entries().values() if is_wanted(entry)]
    return [_Scored(store.folder, entry, store.results()[entry.key]) for store, entry in found]


def _is_asked_for(scored: _Scored, choice: EpisodeChoice) -> bool:
    named = {name: getattr(choice, name) for name in ("perturb", "physics", "scene", "engine")}
    return all(value in (None, "auto", scored.entry.settings.get(name)) for name, value in named.items())


def _shows(env: Env, entry: Entry, choice: EpisodeChoice) -> bool:
    """Whether this entry's episodes are those that `env` is for."""
    now = fingerprint(env)
    then = {key: value for key, value in entry.conditions.items() if key in now or key == "perturb"}
    named = [name for name in ("engine", "wbc") if getattr(choice, name) != "auto"]
    return all(name in _MAY_DIFFER and name not in named for name, _, _ in differences(then, now))
