"""What the training loops ask of an agent."""

import abc
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Protocol

import jax

from mjxbigym.agents.products import PRECISIONS
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.runs.budget import Unit
from mjxbigym.runs.paper import agent_settings
from mjxbigym.runtime.schemas import import_schema
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params


class Agent(Protocol):
    """Settings and pure methods. Its state is a pytree of its own design."""

    def init(self, observation: Observation, key: jax.Array) -> Any:
        """The state before any update. `observation` is a stacked example, used for its shapes."""

    def update(self, state: Any, batch: Batch, key: jax.Array) -> tuple[Any, Metrics]:
        """Take one gradient step."""

    def policy_params(self, state: Any) -> Params:
        """The part of the state that `plan` needs, which is what checkpoints hold."""

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        """The next actions [N, T, A] in [-1, 1]. Each environment has its own key."""


@dataclass
class AgentConfig(abc.ABC):
    """The settings that all agents share, and all that an offline one needs. `conf/agent` explains the values."""

    budget_unit: ClassVar[Unit] = "updates"

    name: str
    schema: str
    frame_stack: int
    batch_size: int
    shift_pad: int
    state_mask_chance: float
    precision: str = field(default="float32", kw_only=True)

    def __post_init__(self) -> None:
        self._check_counts("frame_stack", "batch_size")
        self._check_counts("shift_pad", least=0)
        self._check_fractions("state_mask_chance")
        check_choice("agent.precision", self.precision, PRECISIONS)

    @property
    @abc.abstractmethod
    def horizon(self) -> Horizon: ...

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The samples of an update that come from any episode, and those that come from successes alone."""
        return self.batch_size, 0

    def check_data(self, fetch: bool) -> None:  # noqa: B027
        """Refuse settings that name a file which training would not find. It may download one only with `fetch`."""

    def files(self) -> dict[str, Path]:
        """The files that training reads, by the setting that names each. Their content is part of a run's identity."""
        return {}

    def check_observation(self, cameras: int, image_shape: tuple[int, int], depth: bool) -> None:  # noqa: B027
        """Refuse observations that the agent cannot learn from."""

    @abc.abstractmethod
    def build(self, action_size: int) -> Agent: ...

    def _check_counts(self, *names: str, least: int = 1) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:  # which the schema allows only where it has a meaning
                check_count(f"agent.{name}", value, least)

    def _check_fractions(self, *names: str) -> None:
        for name in names:
            check_within(f"agent.{name}", getattr(self, name), 0, 1)

    def _check_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < getattr(self, name) < math.inf:
                raise UserError(f"agent.{name} must be a finite number above 0, not {getattr(self, name)}.")

    def _check_non_negative(self, *names: str) -> None:
        for name in names:
            if not 0 <= getattr(self, name) < math.inf:
                raise UserError(f"agent.{name} must be a finite number of at least 0, not {getattr(self, name)}.")


@dataclass
class OnlineAgentConfig(AgentConfig):
    """Of an agent that acts in the environment as it learns."""

    budget_unit: ClassVar[Unit] = "interactions"

    demo_batch_size: int
    replay_capacity: int
    exploration_noise: float
    base_noise: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_counts("replay_capacity")
        self._check_counts("demo_batch_size", least=0)
        self._check_fractions("exploration_noise", "base_noise")

    @property
    def batch_sizes(self) -> tuple[int, int]:
        return self.batch_size, self.demo_batch_size


def find_schema(path: str) -> type[AgentConfig]:
    """The subclass of `AgentConfig` that an agent's `schema` setting names."""
    return import_schema("agent", path, AgentConfig)


def stored_agent_config(stored: Mapping[str, Any]) -> AgentConfig:
    """Read an agent's settings from a run's record. One added since then takes its default, or else the paper's."""
    schema = find_schema(stored["schema"])
    papers = agent_settings(stored["schema"]) | {"samples_per_pass": None}
    values = {}
    for setting in fields(schema):
        if setting.name in stored:
            values[setting.name] = stored[setting.name]
        elif setting.default is MISSING and setting.default_factory is MISSING:
            if setting.name not in papers:
                raise UserError(
                    f"{stored['schema']} has gained agent.{setting.name} since this run was trained. "
                    "In that class, give it the default with which the agent behaves as it did before."
                )
            values[setting.name] = papers[setting.name]
    return schema(**values)
