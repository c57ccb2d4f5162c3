"""Trained weights at work in many episodes at once, each of which starts and ends in its own time."""

import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.actor import Actor, ActorCarry
from mjxbigym.agents.agent import AgentConfig
from mjxbigym.devices import Devices
from mjxbigym.hardware import on_cpu
from mjxbigym.types import Observation, Params, Scaling, select


def group_size(slots: int, devices: int = 1) -> int:
    """How many episodes are planned for in one call. On a CPU it is fixed, so that `slots` changes no result."""
    return devices * (4 if on_cpu() else math.ceil(min(slots, 100) / devices))


def in_groups(slots: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The last is padded, so that all have one shape. Each comes with a mask of its real slots."""
    for first in range(0, len(slots), size):
        places = first + np.arange(size)
        yield slots.take(places, mode="clip"), places < len(slots)


class Planner:
    """Remembers each slot's frames and plans. All checkpoints with these settings share it, and its compilation."""

    def __init__(self, config: AgentConfig, action_size: int, slots: int, devices: Devices, at_once: int | None = None):
        """`at_once` is the most slots that one call will ask about, if that is not all."""
        self._config, self._agent, self._devices = config, config.build(action_size), devices
        self._group = group_size(at_once or slots, devices.count)
        self._seeds, self._steps = np.zeros(slots, np.uint32), np.zeros(slots, np.int32)
        self._carry: ActorCarry | None = None
        self._compiled_act = jax.jit(self._act, donate_argnames="carry")

    def begin(self, slot: int, seed: int) -> None:
        self._seeds[slot], self._steps[slot] = seed, 0

    def act(
        self,
        params: Params,
        scaling: Scaling,
        slots: np.ndarray,
        observe: Callable[[np.ndarray, np.ndarray], Observation],
    ) -> np.ndarray:
        """Actions in physical units. `observe` is given some slots, and whether the pictures of each are needed."""
        if self._carry is None:
            self._carry = self._devices.replicate(
                Actor(self._agent, self._config, scaling).init(jnp.array(self._seeds))
            )
        # Those whose plans fall due together share a group, so that the other groups skip planning.
        order = np.argsort(self._steps[slots] % self._config.horizon.executed, kind="stable")
        taken = []
        for group, real in in_groups(slots[order], self._group):
            steps = self._steps[group]
            seen = observe(group, real & self._config.looks(steps))
            written = np.where(real, group, len(self._steps))  # the padding's results are dropped
            self._carry, action = self._compiled_act(
                params, scaling, self._carry, group, written, self._seeds[group], steps == 0, seen
            )
            taken.append(action)
        self._steps[slots] += 1
        return np.concatenate(taken)[np.argsort(order)]

    def _act(
        self,
        params: Params,
        scaling: Scaling,
        carry: ActorCarry,
        slots: jax.Array,
        written: jax.Array,
        seeds: jax.Array,
        fresh: jax.Array,
        seen: Observation,
    ) -> tuple[ActorCarry, jax.Array]:
        def act(params: Params, scaling: Scaling, rows: ActorCarry, seen: Observation) -> tuple[ActorCarry, jax.Array]:
            return Actor(self._agent, self._config, scaling).act(params, rows, seen)

        remembered = jax.tree.map(lambda field: field[slots], carry)
        rows = select(fresh, Actor(self._agent, self._config, scaling).init(seeds), remembered)
        rows, action = self._devices.split(act, whole=2)(params, scaling, rows, seen)
        carry = jax.tree.map(lambda field, new: field.at[written].set(new, mode="drop"), carry, rows)
        return self._devices.replicate(carry), scaling.to_physical(action)
