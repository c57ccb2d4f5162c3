"""The one counter that every learner is charged to."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from mjxbigym.errors import UserError, check_count
from mjxbigym.protocol import CHECKPOINT_INTERVAL, SCORED_CHECKPOINTS

Unit = Literal["interactions", "updates"]

_CHECKPOINTS = 20  # in the paper's budget


class BudgetExhaustedError(UserError):
    pass


@dataclass(frozen=True)
class Budget:
    """Counts interactions and updates apart, and limits one of them: the first online, the second offline.

    Interactions are control steps of any environment; warm-up steps and demonstrations are free.
    """

    limit: int
    unit: Unit
    interactions: int = 0  # an offline run starts with those that its rollouts cost
    updates: int = 0

    def __post_init__(self) -> None:
        check_count(f"budget.{self.unit}", self.limit, least=SCORED_CHECKPOINTS)

    @property
    def spent(self) -> int:
        return self.interactions if self.unit == "interactions" else self.updates

    @property
    def checkpoint_interval(self) -> int:
        """The paper's 5,000, or a twentieth of a smaller budget, so that there are always five checkpoints to score."""
        return min(CHECKPOINT_INTERVAL, math.ceil(self.limit / _CHECKPOINTS))

    @property
    def checkpoints(self) -> range:
        """The amounts spent at which a whole run saves a checkpoint."""
        return range(self.checkpoint_interval, self.limit + 1, self.checkpoint_interval)

    @property
    def at_checkpoint(self) -> bool:
        return self.spent > 0 and self.spent % self.checkpoint_interval == 0

    @property
    def exhausted(self) -> bool:
        return self.spent == self.limit

    def grant(self, wanted: int) -> int:
        """How much of what is `wanted` may be spent before the next checkpoint or the end."""
        to_checkpoint = self.checkpoint_interval - self.spent % self.checkpoint_interval
        return min(wanted, to_checkpoint, self.limit - self.spent)

    def charge(self, interactions: int, updates: int) -> Self:
        charged = replace(self, interactions=self.interactions + interactions, updates=self.updates + updates)
        if self.grant(taken := charged.spent - self.spent) != taken:
            raise RuntimeError(f"{taken} {self.unit} were taken, but only {self.grant(taken)} granted.")
        return charged

    def pay(self, interactions: int) -> Self:
        """Charge for work that saves no checkpoints. What would exceed the limit is refused whole."""
        if interactions > (left := self.limit - self.spent):
            raise BudgetExhaustedError(
                f"That costs {interactions} interactions, but {left} of {self.limit:,} are left."
            )
        return replace(self, interactions=self.interactions + interactions)

    def steps_per_env(self, num_envs: int) -> int:
        """The most that one of `num_envs` environments steps. The last step before a checkpoint may use only some."""
        intervals, rest = divmod(self.limit, self.checkpoint_interval)
        return intervals * math.ceil(self.checkpoint_interval / num_envs) + math.ceil(rest / num_envs)
