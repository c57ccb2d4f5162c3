"""What the pelvis's inertial sensor reads, from its three hinges (R = Rx Ry Rz). Batched over leading axes."""

import jax
import jax.numpy as jnp

from mjxbigym.sim import joints


def gravity_direction(qpos: jax.Array) -> jax.Array:
    """The world's down in the pelvis frame."""
    roll, pitch, yaw = jnp.moveaxis(qpos[..., joints.PELVIS_ANGLES], -1, 0)
    return -_undo_yaw(-jnp.cos(roll) * jnp.sin(pitch), jnp.sin(roll), jnp.cos(roll) * jnp.cos(pitch), yaw)


def angular_velocity(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    """In the pelvis frame, as a gyroscope reads it."""
    _, pitch, yaw = jnp.moveaxis(qpos[..., joints.PELVIS_ANGLES], -1, 0)
    roll_rate, pitch_rate, yaw_rate = jnp.moveaxis(qvel[..., joints.PELVIS_ANGLES], -1, 0)
    return _undo_yaw(roll_rate * jnp.cos(pitch), pitch_rate, roll_rate * jnp.sin(pitch) + yaw_rate, yaw)


def has_fallen(qpos: jax.Array) -> jax.Array:
    """Tilted by more than 53 degrees, or lower than 0.3 m."""
    return (gravity_direction(qpos)[..., 2] > -0.6) | (qpos[..., joints.PELVIS_POSITION[2]] < 0.3)


def _undo_yaw(x: jax.Array, y: jax.Array, z: jax.Array, yaw: jax.Array) -> jax.Array:
    return jnp.stack([jnp.cos(yaw) * x + jnp.sin(yaw) * y, jnp.cos(yaw) * y - jnp.sin(yaw) * x, z], axis=-1)
