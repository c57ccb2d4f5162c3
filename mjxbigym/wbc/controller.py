"""One control step of the lower body: the observation frame, the history, and the switch between two networks."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.runtime.tracing import map_in_groups
from mjxbigym.sim import joints
from mjxbigym.sim.pelvis import angular_velocity, gravity_direction
from mjxbigym.wbc.network import FRAME_SIZE, HISTORY, OUTPUT_SIZE, Networks

STANDING_HEIGHT = 0.74  # m
STANCE = np.array([-0.1, 0, 0, 0.3, -0.2, 0] * 2 + [0, 0, 0], np.float32)  # legs and waist at zero output
WALKING_SPEED = 0.05  # below this norm of (vx, vy, wz), the Balance network runs

_SENSED = np.r_[joints.LOWER_BODY, joints.ARMS]
_SENSED_REST = np.r_[STANCE, np.zeros(len(joints.ARMS), np.float32)]
_VELOCITY_SCALE = np.array([2, 2, 0.5], np.float32)
_GYRO_RANGE = 34.9  # rad/s
_CPU_GROUP = 4  # robots that a CPU controls in one call; in a larger group, the last rows may round differently


class Command(struct.PyTreeNode):
    velocity: jax.Array  # [N, 3]: forward and leftward (m/s), and yaw rate (rad/s)
    height: jax.Array  # [N], of the pelvis (m)
    pitch: jax.Array  # [N], of the torso (rad)

    @property
    def walking(self) -> jax.Array:
        return jnp.linalg.norm(self.velocity, axis=-1) >= WALKING_SPEED


class ControllerState(struct.PyTreeNode):
    history: jax.Array  # [N, 516]: six frames, oldest first; zeros before the reset
    output: jax.Array  # [N, 15], of the previous step
    velocity: jax.Array  # [N, 3], commanded at the previous step
    height: jax.Array  # [N], likewise

    @classmethod
    def cleared(cls, size: int) -> Self:
        history, output, velocity = (jnp.zeros((size, width)) for width in (HISTORY * FRAME_SIZE, OUTPUT_SIZE, 3))
        return cls(history, output, velocity, jnp.full(size, STANDING_HEIGHT, jnp.float32))


def control(
    networks: Networks, state: ControllerState, qpos: jax.Array, qvel: jax.Array, command: Command
) -> tuple[ControllerState, jax.Array]:
    """Return the new state, and position targets [N, 15] for the legs and the waist."""
    inputs = state, qpos, qvel, command
    if on_cpu():
        return map_in_groups(lambda group: _control(networks, *group), inputs, _CPU_GROUP)
    return _control(networks, *inputs)


def _control(
    networks: Networks, state: ControllerState, qpos: jax.Array, qvel: jax.Array, command: Command
) -> tuple[ControllerState, jax.Array]:
    zeros = jnp.zeros_like(command.pitch)
    frame = [
        # As upstream, the networks see velocity and height one step late, but pitch at once.
        state.velocity * _VELOCITY_SCALE,
        jnp.stack([state.height, zeros, command.pitch, zeros], axis=1),
        0.5 * jnp.clip(angular_velocity(qpos, qvel), -_GYRO_RANGE, _GYRO_RANGE),
        gravity_direction(qpos),
        qpos[:, _SENSED] - _SENSED_REST,
        0.05 * qvel[:, _SENSED],
        state.output,
    ]
    history = jnp.concatenate([state.history[:, FRAME_SIZE:], *frame], axis=1)
    output = jnp.where(command.walking[:, None], networks.walk(history), networks.balance(history))
    targets = jnp.clip(STANCE + 0.25 * output, *joints.limits_of(joints.LOWER_BODY))
    targets = jnp.where(jnp.isfinite(targets).all(1, keepdims=True), targets, STANCE)
    return ControllerState(history, output, command.velocity, command.height), targets
