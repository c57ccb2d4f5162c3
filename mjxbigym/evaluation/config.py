"""The settings of an evaluation. `conf/evaluate.yaml` gives and explains the values."""

from dataclasses import dataclass

from mjxbigym.errors import check_choice, check_count, check_within
from mjxbigym.protocol import EVALUATION_SEEDS


@dataclass
class PolicyConfig:
    name: str

    def __post_init__(self) -> None:
        check_choice("policy", self.name, ["checkpoints", "scripted", "idle"])


@dataclass
class EvaluateConfig:
    policy: PolicyConfig
    runs: str | None
    task: str | None
    checkpoints: str
    episodes: int
    seed_base: int
    num_envs: int
    engine: str
    physics: str | None
    wbc: str
    max_contacts: int | None
    video: bool
    out: str

    def __post_init__(self) -> None:
        check_choice("checkpoints", self.checkpoints, ["last_five", "all"])
        check_within("episodes", self.episodes, 1, len(EVALUATION_SEEDS))
        check_within("seed_base", self.seed_base, 0, 2**32 - self.episodes)
        check_count("num_envs", self.num_envs)

    @property
    def seeds(self) -> range:
        return range(self.seed_base, self.seed_base + self.episodes)
