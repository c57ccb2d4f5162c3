"""What a renderer must offer."""

from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from mjxbigym.runtime.tracing import merge_axes
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering.camera import Camera

_UNSET = (0.5, 0.5, 0.5, 1)  # a geom with this colour takes its material's


FARTHEST_DEPTH = 10.0  # m; what the sky and anything farther report


class Images(NamedTuple):
    rgb: jax.Array  # uint8 [P, height, width, 3]
    depth: jax.Array | None  # float32 [P, height, width, 1], in metres along the camera's axis


class Light(NamedTuple):
    """The strengths of the world's lights in each of P images."""

    ambient: jax.Array  # [P]
    overhead: jax.Array  # [P]


class Shots(struct.PyTreeNode):
    """P images to be rendered, each of a world of its own."""

    physics: Physics
    colours: jax.Array  # [P, ngeom, 4]
    camera: Camera
    wanted: jax.Array  # bool [P]
    light: Light | None = None  # the usual ones unless given

    @classmethod
    def of_worlds(
        cls, physics: Physics, colours: jax.Array, cameras: Camera, wanted: jax.Array, light: Light | None
    ) -> Self:
        """Make a shot for each of `cameras` [N, C]. All else has one row for each of N worlds."""
        count = cameras.half_height.shape[1]
        shots = jax.tree.map(lambda rows: jnp.repeat(rows, count, 0), cls(physics, colours, None, wanted, light))  # type: ignore[arg-type]
        return shots.replace(camera=merge_axes(cameras))


class Renderer(Protocol):
    edition: str  # part of every result's fingerprint; its number rises when the images change
    is_slow: bool  # whether reading an image from disk takes far less time than rendering it

    def render(self, shots: Shots, height: int, width: int, depth: bool = False) -> Images:
        """Images that are not wanted are all zeros. It is pure, and traces under `jit` and `scan`."""

    def release(self) -> None:
        """Free the memory that is kept between calls. A later call takes it again."""
        return None


def overhead_light(model: mujoco.MjModel) -> int:
    """Return the number of the light that follows the robot."""
    return model.light_bodyid.tolist().index(model.body("pelvis").id)


def geom_colours(model: mujoco.MjModel) -> np.ndarray:
    """[ngeom, 4], before any texture."""
    colours = model.geom_rgba.copy()
    from_material = (model.geom_matid >= 0) & (colours == _UNSET).all(1)
    colours[from_material] = model.mat_rgba[model.geom_matid[from_material]]
    return colours
