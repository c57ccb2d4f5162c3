"""The states and actions of the episodes in progress, written on the device as the online loop steps."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.episode import Episode
from mjxbigym.state import EnvState


class Recording(struct.PyTreeNode):
    """Every field is [N, rows, ...]. Row k holds state k and the action taken from it."""

    qpos: jax.Array
    qvel: jax.Array
    lit: jax.Array
    action: jax.Array

    @classmethod
    def empty(cls, state: EnvState, action_size: int, most_steps: int) -> Self:
        row = state.qpos, state.physics.qvel, state.lit, np.zeros((len(state.qpos), action_size), np.float32)
        return cls(*(jnp.zeros((len(field), most_steps + 1, field.shape[1]), field.dtype) for field in row))

    def with_state(self, state: EnvState) -> Self:
        latest = {"qpos": state.qpos, "qvel": state.physics.qvel, "lit": state.lit}
        return self.replace(**{name: getattr(self, name).at[_row(state)].set(row) for name, row in latest.items()})

    def with_action(self, state: EnvState, action: jax.Array) -> Self:
        """If an environment then takes no step, its row is simply written again."""
        return self.replace(action=self.action.at[_row(state)].set(action))

    def episode(self, state: EnvState, slot: int, seed: int) -> Episode:
        """The one that has led this slot to `state`."""
        rows = np.array(state.steps)[slot] + 1
        qpos, qvel, lit, action = (np.array(f[slot])[:rows] for f in (self.qpos, self.qvel, self.lit, self.action))
        return Episode.ending_in(state, slot, seed, qpos=qpos, qvel=qvel, lit=lit, action=action[:-1])


def _row(state: EnvState) -> tuple[jax.Array, jax.Array]:
    return jnp.arange(len(state.steps)), state.steps
