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


def read(model: mjx.Model, data: mjx.Data, touching: jax.Array) -> Physics:
    """The state of `data`, with the body poses brought up to date."""
    data = mjx.kinematics(model, data)
    poses = data.xpos, data.xmat.reshape(-1, 3, 3)
    return Physics(data.qpos, data.qvel, data.qacc_warmstart, data.mocap_pos, *poses, touching)


def place(model: mjx.Model, blank: mjx.Data, physics: Physics) -> Physics:
    """`Engine.place`, for all worlds."""
    return jax.vmap(lambda world: read(model, load(blank, world), world.touching))(physics)


def diverged(data: mjx.Data) -> jax.Array:
    """C MuJoCo's own test: a value that is huge or not a number."""
    return ~jnp.all(jnp.abs(jnp.concatenate([data.qpos, data.qvel, data.qacc])) <= mujoco.mjMAXVAL)
