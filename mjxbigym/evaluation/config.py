"""The settings of an evaluation. `conf/evaluate.yaml` gives and explains the values."""

from dataclasses import dataclass
from typing import Any, ClassVar

from mjxbigym.env import EnvConfig
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.protocol import EVALUATION_SEEDS, MAIN_TASKS
from mjxbigym.rollout.video import Film
from mjxbigym.runtime.devices import PLATFORMS
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.task import Task


@dataclass
class PolicyConfig:
    name: str
    schema: str


@dataclass(kw_only=True)
class EvaluateConfig(EnvConfig):
    LISTS: ClassVar = ("task",)  # the settings that take one piece of text or several

    policy: Any  # the subclass of `PolicyConfig` that its own `schema` names
    runs: str | None
    task: Any
    checkpoints: str
    episodes: int
    seed_base: int
    num_envs: int | None
    physics: str | None = "auto"  # type: ignore[assignment]
    scene: str | None = None  # type: ignore[assignment]  # each run's own, or else simple
    platform: str
    devices: int
    video: bool
    film: Film
    trace: bool
    states: bool = True
    latency: bool
    recorded_episodes: int
    on_change: str
    out: str

    def __post_init__(self) -> None:
        check_choice("checkpoints", self.checkpoints, ["last_five", "all"])
        check_within("episodes", self.episodes, 1, len(EVALUATION_SEEDS))
        check_within("seed_base", self.seed_base, 0, 2**32 - self.episodes)
        check_count("num_envs", 1 if self.num_envs is None else self.num_envs)
        check_count("recorded_episodes", self.recorded_episodes)
        check_count("devices", self.devices)
        check_choice("on_change", self.on_change, ["stop", "keep"])
        check_choice("platform", self.platform, PLATFORMS)
        self.physics = self.physics or "auto"
        super().__post_init__()
        if isinstance(self.task, list) and not (self.task and all(self.task)):
            raise UserError("task= takes a name, a list of names, or main.")
        if (name := self.policy.name) != "checkpoints":
            if self.runs is not None:
                raise UserError(f"policy={name} does not use runs=. Leave out one of the two.")
            if self.checkpoints != "last_five":
                raise UserError(f"policy={name} does not use checkpoints=. Leave it out.")
            if self.task is None:
                raise UserError(f"policy={name} needs a task. Add task= with one of: {', '.join(TASKS)}.")

    def tasks(self) -> list[Task]:
        """Those that `task` names, each once. It runs the files of a user's own."""
        named = self.task if isinstance(self.task, list) else [] if self.task is None else [self.task]
        names = [name for each in named for name in (MAIN_TASKS if each == "main" else [each])]
        return [get_task(name) for name in dict.fromkeys(names)]

    @property
    def seeds(self) -> range:
        return range(self.seed_base, self.seed_base + self.episodes)
