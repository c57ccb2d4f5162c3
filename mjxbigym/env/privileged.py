"""What the simulator knows and a benchmark policy may not: where the props and the hands are."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.sim.joints import SIDES
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering.camera import apply
from mjxbigym.sim.robot import PINCH_POINT

_POSE = ("x", "y", "z", "xx", "xy", "xz", "yx", "yy", "yz")  # the position, then the body's x axis and its y axis


class PrivilegedState:
    """The pose of each prop and of each hand's pinch point, in the world, and then the props' hinges and slides."""

    def __init__(self, model: mujoco.MjModel):
        is_prop = model.body_rootid != model.body("pelvis").rootid
        props = [body for body in range(1, model.nbody) if is_prop[body] and model.body_parentid[body] == 0]
        wrists = [model.body(f"{side}_wrist_yaw_link").id for side in SIDES]
        is_scalar = np.isin(model.jnt_type, [mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value])
        joints = np.flatnonzero(is_prop[model.jnt_bodyid] & is_scalar)

        self._bodies = np.array(props + wrists)
        self._offsets = np.array([(0, 0, 0)] * len(props) + [PINCH_POINT] * len(wrists), np.float32)
        self._qpos = model.jnt_qposadr[joints]
        posed = [model.body(body).name for body in props] + [f"{side}_hand" for side in SIDES]
        self.names = [f"{name}.{part}" for name in posed for part in _POSE] + [model.joint(j).name for j in joints]

    def __call__(self, physics: Physics) -> jax.Array:
        axes = physics.xmat[:, self._bodies]
        positions = physics.xpos[:, self._bodies] + apply(axes, self._offsets)
        poses = jnp.concatenate([positions, axes[..., 0], axes[..., 1]], axis=-1)
        return jnp.concatenate([jax.lax.collapse(poses, 1), physics.qpos[:, self._qpos]], axis=1)
