"""Drawing a scene from its body poses: cull, find each pixel's nearest solid, shade."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering import world
from mjxbigym.sim.rendering.camera import NEAR, Camera
from mjxbigym.sim.rendering.solids import Shape, Triple, entry_depth, unit_normal, visible_solids
from mjxbigym.sim.shapes import rotation_matrix

RENDERER = "raycast-1"  # part of every result's fingerprint; raise the number when the pictures change

# A pixel's depth and solid share one integer, so that the search is a single running minimum. Positive floats sort as
# their bits do, and the solid's number replaces the lowest of them: surfaces 0.1 mm apart are told apart at 1 m.
_SOLID_BITS = 10
_NO_SOLID = (1 << _SOLID_BITS) - 1


class _Placed(struct.PyTreeNode):
    """Solids as one camera sees them."""

    centre: jax.Array  # [S, 3], in the camera's frame
    axes: jax.Array  # [S, 3, 3], likewise
    half: jax.Array  # [S, 3]

    def ray_terms(self) -> jax.Array:
        """[S, 15]: the map from the camera's frame to each unit shape (9), the eye in that frame (3), and `half`."""
        to_unit = self.axes.mT / self.half[:, :, None]
        return jnp.concatenate([to_unit.reshape(-1, 9), -_apply(to_unit, self.centre), self.half], axis=1)

    def in_view(self, half_width: jax.Array, half_height: jax.Array) -> jax.Array:
        """False for solids whose bounding box lies wholly outside one of the planes that bound the view."""
        planes = jnp.array(
            [[1, 0, half_width], [-1, 0, half_width], [0, 1, half_height], [0, -1, half_height], [0, 0, 1]]
        )
        reach = (abs(_apply(self.axes.mT[:, None], planes)) * self.half[:, None]).sum(2)
        return jnp.all(_apply(planes, self.centre) < reach, axis=1)


class Renderer:
    """Draws the boxes, spheres, ellipsoids, cylinders and capsules of `model`, above the floor and under the sky."""

    def __init__(self, model: mujoco.MjModel):
        self._solids = visible_solids(model)
        if len(self._solids.shape) >= _NO_SOLID:
            raise ValueError(
                f"The cameras draw fewer than {_NO_SOLID} solids; this scene has {len(self._solids.shape)}."
            )
        cameras = [model.camera(name).id for name in CAMERAS]
        self._camera_body = model.cam_bodyid[cameras]
        half_heights = np.tan(np.radians(model.cam_fovy[cameras]) / 2)
        mounts = model.cam_pos[cameras], rotation_matrix(model.cam_quat[cameras]), half_heights
        self._mounts = Camera(*(jnp.asarray(value, jnp.float32) for value in mounts))

    def robot_views(self, physics: Physics, colours: jax.Array, wanted: ArrayLike = True) -> jax.Array:
        """The robot's three cameras, uint8 [N, camera, 84, 84, 3]. `colours` is [N, ngeom, 3]."""
        position, axes = physics.xpos[:, self._camera_body], physics.xmat[:, self._camera_body]
        cameras = Camera(
            position + _apply(axes, self._mounts.position),
            _compose(axes, self._mounts.axes),
            jnp.broadcast_to(self._mounts.half_height, position.shape[:2]),
        )
        return self.views(physics, colours, cameras, IMAGE_SIZE, IMAGE_SIZE, wanted)

    def views(
        self, physics: Physics, colours: jax.Array, cameras: Camera, height: int, width: int, wanted: ArrayLike = True
    ) -> jax.Array:
        """Pictures from `cameras` [N, C], as uint8 [N, C, height, width, 3]. Worlds not `wanted` [N] stay black."""
        worlds, per_world = cameras.half_height.shape

        def draw(job: tuple[jax.Array, Camera]) -> jax.Array:
            n, camera = job
            return jax.lax.cond(
                jnp.broadcast_to(wanted, worlds)[n],
                lambda: self._draw(physics.xpos[n], physics.xmat[n], colours[n], camera, height, width),
                lambda: jnp.zeros(height * width, jnp.int32),
            )

        jobs = jnp.repeat(jnp.arange(worlds), per_world), jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), cameras)
        # A CPU is fastest on one picture at a time, which stays in its cache; an accelerator on all at once.
        pictures = jax.lax.platform_dependent(jobs, cpu=lambda jobs: jax.lax.map(draw, jobs), default=jax.vmap(draw))
        return jax.lax.bitcast_convert_type(pictures, jnp.uint8)[..., :3].reshape(worlds, per_world, height, width, 3)

    def _draw(
        self, xpos: jax.Array, xmat: jax.Array, colours: jax.Array, camera: Camera, height: int, width: int
    ) -> jax.Array:
        """One picture, with each pixel's three bytes in one integer so that shading is a single vectorised loop."""
        solids = self._solids
        centre = xpos[solids.body] + _apply(xmat[solids.body], solids.position)
        axes = _compose(xmat[solids.body], solids.axes)
        placed = _Placed(
            _apply(camera.axes.T, centre - camera.position), _compose(camera.axes.T, axes), jnp.asarray(solids.half)
        )
        pixels = camera.pixel_grid(height, width)
        directions = _through_pixels(tuple(camera.axes.ravel()), pixels)
        terms = placed.ray_terms()

        nearest = _pack(world.floor_depth(camera.position, directions), _NO_SOLID)
        in_view = placed.in_view(camera.half_height * width / height, camera.half_height)
        for shape in map(Shape, np.unique(solids.shape)):
            nearest = _cast(shape, in_view & (solids.shape == shape), terms, pixels, nearest)

        solid = nearest & _NO_SOLID
        depth = jax.lax.bitcast_convert_type(nearest, jnp.float32)
        table = jnp.concatenate([terms[:, :12], solids.shape[:, None], colours[solids.geom]], axis=1)
        surface = _shade(
            tuple(jnp.take(column, solid, mode="clip") for column in table.T), pixels, depth, up=camera.axes[2]
        )
        backdrop = world.background(camera.position, directions, 2 * camera.half_height / height)
        channels = [jnp.where(solid == _NO_SOLID, b, s) for b, s in zip(backdrop, surface, strict=True)]
        red, green, blue = ((jnp.clip(c, 0, 1) * 255 + 0.5).astype(jnp.int32) for c in channels)
        return red | green << 8 | blue << 16


def _cast(shape: Shape, wanted: jax.Array, terms: jax.Array, pixels: Triple, nearest: jax.Array) -> jax.Array:
    """Bring `nearest` up to date with the `wanted` solids, which all have this shape."""
    (numbers,) = jnp.nonzero(wanted, size=len(wanted))

    def cast_one(turn: jax.Array, nearest: jax.Array) -> jax.Array:
        row = tuple(terms[numbers[turn]])
        depth = entry_depth(shape, row[9:12], _through_pixels(row[:9], pixels), row[12:])
        return jnp.minimum(nearest, _pack(jnp.where(depth > NEAR, depth, jnp.inf), numbers[turn]))

    return jax.lax.fori_loop(0, wanted.sum(), cast_one, nearest)


def _shade(row: Triple, pixels: Triple, depth: jax.Array, up: jax.Array) -> Triple:
    """Red, green and blue of each pixel's solid. `row` holds its ray terms, shape and colour."""
    to_unit, eye, shape, colour = row[:9], row[9:12], row[12], row[13:]
    point = tuple(o + depth * d for o, d in zip(eye, _through_pixels(to_unit, pixels), strict=True))
    local = unit_normal(shape, point)
    x, y, z = (to_unit[i] * local[0] + to_unit[3 + i] * local[1] + to_unit[6 + i] * local[2] for i in range(3))
    scale = jax.lax.rsqrt(x * x + y * y + z * z)
    light = world.brightness(z * scale, (up[0] * x + up[1] * y + up[2] * z) * scale)
    return tuple(light * channel for channel in colour)


def _through_pixels(matrix: Triple, pixels: Triple) -> Triple:
    """A row-major 3 x 3 matrix applied to each pixel's ray (x, y, -1)."""
    return tuple(matrix[i] * pixels[0] + matrix[i + 1] * pixels[1] - matrix[i + 2] for i in (0, 3, 6))


def _pack(depth: jax.Array, solid: jax.Array | int) -> jax.Array:
    packed = jax.lax.bitcast_convert_type(depth, jnp.int32) & ~_NO_SOLID
    return packed | jnp.where(depth < jnp.inf, solid, _NO_SOLID)


def _apply(matrix: jax.Array, vector: jax.Array | np.ndarray) -> jax.Array:
    """Products are written out, because `@` would round to fewer bits on a GPU."""
    return (matrix * vector[..., None, :]).sum(-1)


def _compose(outer: jax.Array, inner: jax.Array | np.ndarray) -> jax.Array:
    return (outer[..., :, :, None] * inner[..., None, :, :]).sum(-2)
