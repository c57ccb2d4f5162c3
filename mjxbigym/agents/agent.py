"""What the training loop asks of an agent."""

import abc
import pkgutil
from dataclasses import dataclass
from typing import Any, Protocol

import jax

from mjxbigym.errors import UserError, check_count, check_within
from mjxbigym.types import Batch, Metrics, Observation, Params


class Agent(Protocol):
    """Settings and pure methods. Its state is a pytree of its own design."""

    def init(self, observation: Observation, key: jax.Array) -> Any:
        """The state before any update. `observation` is a stacked example, used for its shapes."""

    def update(self, state: Any, batch: Batch, key: jax.Array) -> tuple[Any, Metrics]:
        """One gradient step."""

    def policy_params(self, state: Any) -> Params:
        """The part of the state that `plan` needs, which is what checkpoints hold."""

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        """The next actions [N, T, A] in [-1, 1]. Each environment has its own key."""


@dataclass
class AgentConfig(abc.ABC):
    """The settings of the data path, which all agents share. `conf/agent` gives and explains the values."""

    name: str
    schema: str
    frame_stack: int
    sequence_length: int
    batch_size: int
    demo_batch_size: int
    discount: float
    replay_capacity: int
    shift_pad: int
    state_mask_chance: float
    ensemble_gain: float
    exploration_noise: float
    base_noise: float

    def __post_init__(self) -> None:
        for name in ("frame_stack", "sequence_length", "batch_size", "replay_capacity"):
            check_count(f"agent.{name}", getattr(self, name))
        for name in ("demo_batch_size", "shift_pad"):
            check_count(f"agent.{name}", getattr(self, name), least=0)
        for name in ("discount", "state_mask_chance", "exploration_noise", "base_noise"):
            check_within(f"agent.{name}", getattr(self, name), 0, 1)

    @abc.abstractmethod
    def build(self, action_size: int) -> Agent: ...


def find_schema(path: str) -> type[AgentConfig]:
    """The subclass of `AgentConfig` that an agent's `schema` setting names."""
    try:
        schema = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import the agent's schema {path!r}: {error}. Install the package that has it."
        ) from error
    if not (isinstance(schema, type) and issubclass(schema, AgentConfig)):
        raise UserError(f"agent.schema must name a subclass of AgentConfig, but {path!r} does not.")
    return schema
