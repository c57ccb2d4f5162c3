"""The settings of a benchmark. `conf/bench.yaml` and `conf/suite` give and explain the values."""

from dataclasses import dataclass
from typing import Any

from mjxbigym.env import Env, EnvConfig, make
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.runtime.devices import PLATFORMS
from mjxbigym.tasks import get_task
from mjxbigym.tasks.task import Task


@dataclass
class BenchConfig:
    rows: list[str]
    tasks: list[str]
    agents: list[str]
    preset: str
    sizes: list[int]
    scored_episodes: int
    scored_steps: int | None
    engine: str
    wbc: str
    platform: str
    rounds: int
    seconds: float
    out: str

    def __post_init__(self) -> None:
        if not (self.rows and self.tasks and self.agents and self.sizes):
            raise UserError("rows, tasks, agents and sizes each need at least one value, as in tasks=[move_plate].")
        check_within("seconds", self.seconds, 0, 3600)
        check_choice("platform", self.platform, PLATFORMS)
        EnvConfig(self.engine, self.wbc)  # which checks them
        for name in ("rounds", "scored_episodes"):
            check_count(name, getattr(self, name))
        check_count("scored_steps", 1 if self.scored_steps is None else self.scored_steps)
        check_count("sizes", min(self.sizes))
        for task in self.tasks:
            get_task(task)

    def env(self, task: str | Task, size: int, **settings: Any) -> Env:
        return make(task, size, self.engine, self.wbc, **settings)
