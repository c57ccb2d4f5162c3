"""The states and actions of the episodes in progress, written on the device as the online loop steps."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.env import EnvState
from mjxbigym.episode import Episode


class Recording(struct.PyTreeNode):
    """Every field is [N, rows, ...]. Row k holds state k and the action taken from it."""

    qpos: jax.Array
    qvel: jax.Array
    lit: jax.Array
    action: jax.Array

    @classmethod
    def empty(cls, state: EnvState, action_size: int, most_steps: int) -> Self:
        row = state.qpos, state.physics.qvel, state.lit, np.zeros((len(state.qpos), action_size), np.float32)
        return cls(*(jnp.zeros((len(field), most_steps, field.shape[1]), field.dtype) for field in row))

    def write(self, state: EnvState, action: jax.Array) -> "Recording":
        """If an environment then takes no step, its row is simply written again."""
        rows = jnp.arange(len(action)), state.steps
        latest = Recording(state.qpos, state.physics.qvel, state.lit, action)
        return jax.tree.map(lambda field, row: field.at[rows].set(row), self, latest)

    def episode(self, state: EnvState, slot: int, seed: int) -> Episode:
        """The one that has led this slot to `state`."""
        steps, final = np.array(state.steps)[slot], (state.qpos, state.physics.qvel, state.lit)
        *before, action = (np.array(field[slot])[:steps] for field in (self.qpos, self.qvel, self.lit, self.action))
        qpos, qvel, lit = (np.vstack([rows, np.array(last)[slot]]) for rows, last in zip(before, final, strict=True))
        return Episode.ending_in(state, slot, seed, qpos=qpos, qvel=qvel, lit=lit, action=action)
