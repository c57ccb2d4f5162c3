"""Pinhole cameras with MuJoCo's conventions: x to the right, y up, looking along -z."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from mjxbigym.protocol import CAMERAS
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.shapes import Vector, rotation_matrix

Pixels = jax.Array | np.ndarray


class Camera(struct.PyTreeNode):
    position: jax.Array  # [3], in the world
    axes: jax.Array  # [3, 3], the camera's axes as columns
    half_height: jax.Array  # [], of the image plane at unit depth

    @classmethod
    def looking_at(cls, target: Vector, eye: Vector, fovy: float = 45) -> Self:
        """An upright camera at `eye`, with a vertical field of view of `fovy` degrees."""
        back = np.subtract(eye, target) / np.linalg.norm(np.subtract(eye, target))
        right = np.cross((0, 0, 1), back)
        right /= np.linalg.norm(right)
        axes = np.stack([right, np.cross(back, right), back], axis=1)
        return cls(*(jnp.asarray(value, jnp.float32) for value in (eye, axes, math.tan(math.radians(fovy) / 2))))

    def on_image_plane(self, row: Pixels, column: Pixels, height: int, width: int) -> tuple[jax.Array, jax.Array]:
        """The x and y, at unit depth, of positions in pixels from the image's top left corner."""
        pitch = 2 * self.half_height / height
        return pitch * (column - width / 2), pitch * (height / 2 - row)


class RobotCameras:
    """The head's and the wrists', as they are mounted in `model`."""

    def __init__(self, model: mujoco.MjModel):
        cameras = [model.camera(name).id for name in CAMERAS]
        self._body = model.cam_bodyid[cameras]
        half_heights = np.tan(np.radians(model.cam_fovy[cameras]) / 2)
        mounts = model.cam_pos[cameras], rotation_matrix(model.cam_quat[cameras]), half_heights
        self._position, self._axes, self._half_height = (np.float32(value) for value in mounts)

    def __call__(self, physics: Physics) -> Camera:
        """[N, camera]."""
        position = physics.xpos[:, self._body]
        axes = physics.xmat[:, self._body]
        return Camera(
            position + apply(axes, self._position),
            compose(axes, self._axes),
            jnp.broadcast_to(self._half_height, position.shape[:2]),
        )


def apply(matrix: jax.Array, vector: ArrayLike) -> jax.Array:
    """Products are written out, because `@` would round to fewer bits on a GPU."""
    return (matrix * jnp.expand_dims(vector, -2)).sum(-1)


def compose(outer: jax.Array, inner: ArrayLike) -> jax.Array:
    return (outer[..., None] * jnp.expand_dims(inner, -3)).sum(-2)
