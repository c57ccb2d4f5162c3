"""The settings of a training run. `conf/train.yaml` gives and explains the values."""

from dataclasses import dataclass
from typing import Any

from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import EnvConfig
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.devices import PLATFORMS


@dataclass
class BudgetConfig:
    interactions: int
    updates: int


@dataclass
class WandbConfig:
    mode: str
    project: str
    entity: str | None
    group: str | None
    videos: bool

    def __post_init__(self) -> None:
        check_choice("wandb.mode", self.mode, ["disabled", "offline", "online"])


@dataclass(kw_only=True)
class TrainConfig(EnvConfig):
    agent: Any  # the subclass of `AgentConfig` that its own `schema` names
    task: str
    preset: str
    seed: int
    num_envs: int
    updates_per_interaction: float = 1.0
    budget: BudgetConfig
    demos: DemosConfig
    rollouts: str | None
    platform: str
    devices: int
    wandb: WandbConfig
    on_change: str
    dry_run: bool
    out: str

    def __post_init__(self) -> None:
        check_within("seed", self.seed, 0, 2**31 - 1)
        budget = self.fresh_budget
        name = self.agent.name
        for setting in ("num_envs", "updates_per_interaction"):
            if budget.unit == "updates" and getattr(self, setting) != 1:
                raise UserError(f"{name} learns offline and steps no environment. Leave out {setting}=.")
        check_within("updates_per_interaction", self.updates_per_interaction, 1 / budget.limit, 1000)
        if budget.unit == "interactions" and self.rollouts is not None:
            raise UserError(f"{name} learns online, from its own episodes. rollouts= is for offline agents, like deas.")
        check_within("num_envs", self.num_envs, 1, budget.limit)
        check_count("devices", self.devices)
        if (samples := sum(self.agent.batch_sizes)) % self.devices:
            raise UserError(f"An update's {samples} samples cannot be shared evenly among devices={self.devices}.")
        check_choice("on_change", self.on_change, ["stop", "retrain", "keep"])
        check_choice("platform", self.platform, PLATFORMS)
        super().__post_init__()
        self.agent.check_observation(len(self.cameras), self.image_shape, self.depth)

    @property
    def fresh_budget(self) -> Budget:
        return Budget(getattr(self.budget, self.agent.budget_unit), self.agent.budget_unit)
