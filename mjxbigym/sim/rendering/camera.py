"""Pinhole cameras with MuJoCo's conventions: x to the right, y up, looking along -z."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.sim.shapes import Vector

NEAR = 0.018  # m; nothing closer is drawn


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

    def pixel_grid(self, height: int, width: int) -> tuple[jax.Array, jax.Array]:
        """Where the centre of each pixel, row by row from the top, lies on the image plane: (x, y), each [H * W]."""
        rows, columns = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
        pitch = 2 * self.half_height / height
        return (columns - width / 2) * pitch, (height / 2 - rows) * pitch
