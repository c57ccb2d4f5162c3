"""The one counter that every learner is charged to."""

import math
from dataclasses import dataclass, replace
from typing import Self

from mjxbigym.errors import check_count
from mjxbigym.protocol import CHECKPOINT_INTERVAL, SCORED_CHECKPOINTS

_CHECKPOINTS = 20  # in the paper's budget


@dataclass(frozen=True)
class Budget:
    """Interactions are control steps of any environment; warm-up steps and demonstrations are free."""

    limit: int
    interactions: int = 0
    updates: int = 0

    def __post_init__(self) -> None:
        check_count("budget.interactions", self.limit, least=SCORED_CHECKPOINTS)

    @property
    def checkpoint_interval(self) -> int:
        """The paper's 5,000, or a twentieth of a smaller budget, so that there are always five checkpoints to score."""
        return min(CHECKPOINT_INTERVAL, math.ceil(self.limit / _CHECKPOINTS))

    @property
    def at_checkpoint(self) -> bool:
        return self.interactions > 0 and self.interactions % self.checkpoint_interval == 0

    @property
    def exhausted(self) -> bool:
        return self.interactions == self.limit

    def grant(self, wanted: int) -> int:
        """How many of the `wanted` interactions may be taken before the next checkpoint or the end."""
        to_checkpoint = self.checkpoint_interval - self.interactions % self.checkpoint_interval
        return min(wanted, to_checkpoint, self.limit - self.interactions)

    def charge(self, interactions: int, updates: int) -> Self:
        if self.grant(interactions) != interactions:
            raise RuntimeError(f"{interactions} interactions were taken, but only {self.grant(interactions)} granted.")
        return replace(self, interactions=self.interactions + interactions, updates=self.updates + updates)

    def steps_per_env(self, num_envs: int) -> int:
        """The most that one of `num_envs` environments steps. The last step before a checkpoint may use only some."""
        intervals, rest = divmod(self.limit, self.checkpoint_interval)
        return intervals * math.ceil(self.checkpoint_interval / num_envs) + math.ceil(rest / num_envs)
