"""Pinhole cameras with MuJoCo's conventions: x to the right, y up, looking along -z."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.sim.shapes import Vector

NEAR = 0.018  # m; nothing closer is drawn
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
        """The x and y, at unit depth, of positions in pixels from the picture's top left corner."""
        pitch = 2 * self.half_height / height
        return pitch * (column - width / 2), pitch * (height / 2 - row)
