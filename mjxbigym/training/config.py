"""The settings of a training run. `conf/train.yaml` gives and explains the values."""

from dataclasses import dataclass
from typing import Any

from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import EnvConfig
from mjxbigym.env.perturbation import PHYSICAL
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.runs.budget import Budget, Unit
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
    offline: bool = False
    init_from: str | None = None
    rollouts: str | None
    platform: str
    devices: int
    wandb: WandbConfig
    on_change: str
    keep_resume: bool = True
    label: str | None = None
    dry_run: bool
    out: str

    def __post_init__(self) -> None:
        check_within("seed", self.seed, 0, 2**31 - 1)
        budget = self.fresh_budget
        name = self.agent.name
        for setting in ("num_envs", "updates_per_interaction"):
            if not self.is_online and getattr(self, setting) != 1:
                raise UserError(f"{name} learns offline and steps no environment. Leave out {setting}=.")
        check_within("updates_per_interaction", self.updates_per_interaction, 1 / budget.limit, 1000)
        if self.is_online and self.rollouts is not None:
            raise UserError(
                f"{name} learns online, from its own episodes. rollouts= is for offline agents, or offline=true."
            )
        if self.offline and self.agent.budget_unit == "updates":
            raise UserError(f"{name} always learns offline. Leave out offline=.")
        if not self.is_online and self.demos.count == 0 and self.rollouts is None:
            raise UserError(f"Offline and with demos.count=0, {name} has nothing to learn from. Give it rollouts=.")
        if self.label is not None and not self.label.strip():
            raise UserError("label is empty. Give it a name, or leave it out.")
        check_within("num_envs", self.num_envs, 1, budget.limit)
        check_count("devices", self.devices)
        if (samples := sum(self.agent.batch_sizes)) % self.devices:
            raise UserError(f"An update's {samples} samples cannot be shared evenly among devices={self.devices}.")
        check_choice("on_change", self.on_change, ["stop", "retrain", "keep"])
        check_choice("platform", self.platform, PLATFORMS)
        super().__post_init__()
        is_played = self.is_online or (self.demos.source == "scripted" and self.demos.count != 0)
        if not is_played and (physical := [kind for kind in self.perturbations if kind in PHYSICAL]):
            raise UserError(f"This run only reads recorded episodes, so perturb={physical[0]} would do nothing.")
        self.agent.check_observation(len(self.cameras), self.image_shape, self.depth)

    @property
    def fresh_budget(self) -> Budget:
        unit: Unit = "updates" if self.offline else self.agent.budget_unit
        return Budget(getattr(self.budget, unit), unit)

    @property
    def is_online(self) -> bool:
        return self.fresh_budget.unit == "interactions"
