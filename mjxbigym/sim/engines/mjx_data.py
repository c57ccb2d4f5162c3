"""Moving one world between `Physics` and `mjx.Data`, for both MJX engines."""

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxbigym.sim.physics import Physics


def load(blank: mjx.Data, physics: Physics) -> mjx.Data:
    return blank.replace(
        qpos=physics.qpos, qvel=physics.qvel, qacc_warmstart=physics.qacc_warmstart, mocap_pos=physics.mocap_pos
    )


def read(model: mjx.Model, data: mjx.Data) -> Physics:
    """The state of `data`, with the body poses brought up to date."""
    data = mjx.kinematics(model, data)
    return Physics(data.qpos, data.qvel, data.qacc_warmstart, data.mocap_pos, data.xpos, data.xmat.reshape(-1, 3, 3))


def diverged(data: mjx.Data) -> jax.Array:
    """C MuJoCo's own test: a value that is huge or not a number."""
    return ~jnp.all(jnp.abs(jnp.concatenate([data.qpos, data.qvel, data.qacc])) <= mujoco.mjMAXVAL)
