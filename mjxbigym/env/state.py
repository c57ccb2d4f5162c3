"""All that changes as episodes are played."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.protocol import HOLD_STEPS, Outcome
from mjxbigym.sim import joints
from mjxbigym.sim.physics import Physics
from mjxbigym.wbc.controller import ControllerState


class EnvState(struct.PyTreeNode):
    """Everything about N episodes. Every field has a leading axis of N."""

    physics: Physics
    controller: ControllerState
    finger_targets: jax.Array  # float32 [N, 2], m
    lit: jax.Array  # bool [N, lamps]
    steps: jax.Array  # int32 [N], since the warm-up
    held: jax.Array  # int32 [N], steps for which the goal has been met without a break
    reward: jax.Array  # float32 [N], of the latest step
    terminated: jax.Array  # bool [N]
    truncated: jax.Array  # bool [N], by the time limit
    fell: jax.Array  # bool [N], at any time in the episode
    unstable: jax.Array  # bool [N]: the simulation diverged, and `physics` is its last sound state
    overflows: jax.Array  # int32 [N], steps on which a contact buffer was full, warm-up included

    @classmethod
    def start(cls, physics: Physics, lamps: int) -> Self:
        """Episodes at `physics`, with a cleared controller and nothing counted."""
        size = len(physics.qpos)
        count, flag = jnp.zeros(size, jnp.int32), jnp.zeros(size, bool)
        return cls(
            physics,
            ControllerState.cleared(size),
            finger_targets=jnp.zeros((size, len(joints.SIDES))),
            lit=jnp.zeros((size, lamps), bool),
            steps=count,
            held=count,
            reward=jnp.zeros(size),
            terminated=flag,
            truncated=flag,
            fell=flag,
            unstable=flag,
            overflows=count,
        )

    @property
    def qpos(self) -> jax.Array:
        """[N, nq], in upstream's joint order."""
        return self.physics.qpos

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated

    @property
    def outcome(self) -> jax.Array:
        """An `Outcome` for each episode. A robot that fell can still earn the reward, but not a success."""
        labels = {
            Outcome.RUNNING: ~self.done,
            Outcome.FELL: self.fell,
            Outcome.SUCCESS: self.held >= HOLD_STEPS,
            Outcome.PHYSICS_ERROR: self.unstable,
            Outcome.TIMEOUT: self.truncated,
        }
        return jnp.select(list(labels.values()), [int(label) for label in labels], int(Outcome.TERMINATED))
