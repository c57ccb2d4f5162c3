"""The settings of a training run. `conf/train.yaml` gives and explains the values."""

from dataclasses import dataclass
from typing import Any

from mjxbigym.budget import Budget
from mjxbigym.demos.store import MOST_DEMOS
from mjxbigym.errors import check_choice, check_within


@dataclass
class BudgetConfig:
    interactions: int

    def __post_init__(self) -> None:
        Budget(self.interactions)  # refuses one that is too small


@dataclass
class DemosConfig:
    source: str
    count: int

    def __post_init__(self) -> None:
        check_choice("demos.source", self.source, ["scripted"])
        check_within("demos.count", self.count, 1, MOST_DEMOS)


@dataclass
class TrainConfig:
    agent: Any  # the subclass of `AgentConfig` that its own `schema` names
    task: str
    preset: str
    seed: int
    num_envs: int
    engine: str
    physics: str
    wbc: str
    max_contacts: int
    budget: BudgetConfig
    demos: DemosConfig
    out: str

    def __post_init__(self) -> None:
        check_within("seed", self.seed, 0, 2**31 - 1)
        check_within("num_envs", self.num_envs, 1, self.budget.interactions)
