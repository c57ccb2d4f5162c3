"""The settings of a training run. `conf/train.yaml` gives and explains the values."""

from dataclasses import dataclass
from typing import Any

from mjxbigym.budget import Budget
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.devices import PLATFORMS
from mjxbigym.env import check_settings
from mjxbigym.errors import UserError, check_choice, check_count, check_within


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


@dataclass
class TrainConfig:
    agent: Any  # the subclass of `AgentConfig` that its own `schema` names
    task: str
    preset: str
    seed: int
    num_envs: int
    engine: str
    physics: str
    scene: str
    renderer: str
    wbc: str
    max_contacts: int | None
    budget: BudgetConfig
    demos: DemosConfig
    rollouts: str | None
    blank_cameras: bool
    platform: str
    devices: int
    wandb: WandbConfig
    on_change: str
    dry_run: bool
    out: str

    def __post_init__(self) -> None:
        check_within("seed", self.seed, 0, 2**31 - 1)
        budget, name = self.fresh_budget, self.agent.name
        if budget.unit == "updates" and self.num_envs != 1:
            raise UserError(f"{name} learns offline and steps no environment. Leave out num_envs=.")
        if budget.unit == "interactions" and self.rollouts is not None:
            raise UserError(f"{name} learns online, from its own episodes. rollouts= is for offline agents, like deas.")
        check_within("num_envs", self.num_envs, 1, budget.limit)
        check_count("devices", self.devices)
        if (samples := sum(self.agent.batch_sizes)) % self.devices:
            raise UserError(f"An update's {samples} samples cannot be shared evenly among devices={self.devices}.")
        check_choice("on_change", self.on_change, ["stop", "retrain", "keep"])
        check_choice("platform", self.platform, PLATFORMS)
        check_settings(self.engine, self.wbc, self.physics, self.max_contacts, self.scene, self.renderer)

    @property
    def fresh_budget(self) -> Budget:
        return Budget(getattr(self.budget, self.agent.budget_unit), self.agent.budget_unit)
