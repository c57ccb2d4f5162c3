"""Drawing a scene from its body poses, a tile at a time: cull, find each pixel's nearest solid, shade."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from mjxbigym.hardware import on_cpu
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering import world
from mjxbigym.sim.rendering.camera import NEAR, Camera
from mjxbigym.sim.rendering.solids import Shape, Triple, encloses, entry_depth, unit_normal, visible_solids
from mjxbigym.sim.shapes import rotation_matrix

RENDERER = "raycast-1"  # part of every result's fingerprint; raise the number when the pictures change

# A pixel's depth and solid share one integer, so that the search is a single running minimum. Positive floats sort as
# their bits do, and the solid's number replaces the lowest of them: surfaces 0.1 mm apart are told apart at 1 m.
_SOLID_BITS = 10
_NO_SOLID = (1 << _SOLID_BITS) - 1
_TILE = 28  # pixels on a side

Search = tuple[jax.Array, jax.Array]  # the next solid to try, and each pixel's nearest so far


class _Placed(struct.PyTreeNode):
    """Solids as one camera sees them."""

    centre: jax.Array  # [S, 3], in the camera's frame
    axes: jax.Array  # [S, 3, 3], likewise
    half: jax.Array  # [S, 3]

    def ray_terms(self) -> jax.Array:
        """[S, 15]: the map from the camera's frame to each unit shape (9), the eye in that frame (3), and `half`."""
        to_unit = self.axes.mT / self.half[:, :, None]
        return jnp.concatenate([to_unit.reshape(-1, 9), -_apply(to_unit, self.centre), self.half], axis=1)

    def in_tiles(self, x_edges: jax.Array, y_edges: jax.Array) -> jax.Array:
        """[tiles, S]. False where a solid's bounding box lies wholly outside one of the planes that bound a tile."""

        def between(axis: int, edges: jax.Array) -> jax.Array:
            # The plane through the eye and an edge has a normal of 1 along this axis, and the edge along z.
            offset = self.centre[:, axis] + edges[:, None] * self.centre[:, 2]
            x, y, z = (abs(self.axes[:, axis, i] + edges[:, None] * self.axes[:, 2, i]) for i in range(3))
            reach = x * self.half[:, 0] + y * self.half[:, 1] + z * self.half[:, 2]
            return (offset[:-1] > -reach[:-1]) & (offset[1:] < reach[1:])

        ahead = self.centre[:, 2] < (abs(self.axes[:, 2]) * self.half).sum(1)
        rows, columns = between(1, y_edges[::-1])[::-1], between(0, x_edges)
        return (rows[:, None] & columns & ahead).reshape(-1, len(self.half))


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
        self._draw_one = jax.jit(self._draw, static_argnames=("height", "width"))  # traced once for all batch sizes

    def robot_cameras(self, physics: Physics) -> Camera:
        """[N, camera]."""
        position, axes = physics.xpos[:, self._camera_body], physics.xmat[:, self._camera_body]
        return Camera(
            position + _apply(axes, self._mounts.position),
            _compose(axes, self._mounts.axes),
            jnp.broadcast_to(self._mounts.half_height, position.shape[:2]),
        )

    def robot_views(
        self, physics: Physics, colours: jax.Array, wanted: ArrayLike = True, size: int = IMAGE_SIZE
    ) -> jax.Array:
        """The robot's three cameras, uint8 [N, camera, size, size, 3]. `colours` is [N, ngeom, 3]."""
        return self.views(physics, colours, self.robot_cameras(physics), size, size, wanted)

    def views(
        self, physics: Physics, colours: jax.Array, cameras: Camera, height: int, width: int, wanted: ArrayLike = True
    ) -> jax.Array:
        """Pictures from `cameras` [N, C], as uint8 [N, C, height, width, 3]. Worlds not `wanted` [N] stay black."""
        worlds, per_world = cameras.half_height.shape

        def draw(job: tuple[jax.Array, Camera]) -> jax.Array:
            n, camera = job
            return jax.lax.cond(
                jnp.broadcast_to(wanted, worlds)[n],
                lambda: self._draw_one(physics.xpos[n], physics.xmat[n], colours[n], camera, height, width),
                lambda: jnp.zeros((height, width), jnp.int32),
            )

        jobs = jnp.repeat(jnp.arange(worlds), per_world), jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), cameras)
        pictures = _for_each(draw, jobs).reshape(worlds, per_world, height, width)
        return jax.lax.bitcast_convert_type(pictures, jnp.uint8)[..., :3]

    def _draw(
        self, xpos: jax.Array, xmat: jax.Array, colours: jax.Array, camera: Camera, height: int, width: int
    ) -> jax.Array:
        """One picture, with each pixel's three bytes in one integer so that shading is a single vectorised loop."""
        solids, count = self._solids, len(self._solids.shape)
        centre = xpos[solids.body] + _apply(xmat[solids.body], solids.position)
        axes = _compose(xmat[solids.body], solids.axes)
        placed = _Placed(
            _apply(camera.axes.T, centre - camera.position), _compose(camera.axes.T, axes), jnp.asarray(solids.half)
        )
        terms = placed.ray_terms()
        columns = tuple(jnp.concatenate([terms[:, :12], solids.shape[:, None], colours[solids.geom]], axis=1).T)

        tops, lefts = (np.arange(0, size + _TILE, _TILE, dtype=np.float32) for size in (height, width))
        seen = placed.in_tiles(*camera.on_image_plane(tops, lefts, height, width))
        seen &= ~encloses(solids.shape, tuple(terms[:, 9:12].T))  # a solid is invisible from within
        # For each tile and number, the first solid from that number on that the tile may show.
        numbers = jnp.pad(jnp.where(seen, jnp.arange(count), count), ((0, 0), (0, 1)), constant_values=count)
        following = jax.lax.associative_scan(jnp.minimum, numbers, reverse=True, axis=1)
        corners = np.stack(np.meshgrid(tops[:-1], lefts[:-1], indexing="ij"), axis=-1).reshape(-1, 2)
        within = np.indices((_TILE, _TILE), np.float32).reshape(2, -1) + 0.5

        def draw_tile(tile: tuple[jax.Array, jax.Array]) -> jax.Array:
            (top, left), following = tile
            pixels = camera.on_image_plane(top + within[0], left + within[1], height, width)
            directions = _through_pixels(tuple(camera.axes.ravel()), pixels)
            search = following[0], _pack(world.floor_depth(camera.position, directions), _NO_SOLID)
            for shape in map(Shape, np.unique(solids.shape)):
                search = _cast(shape, int(np.sum(solids.shape <= shape)), following, terms, pixels, search)
            nearest = search[1]
            solid, depth = nearest & _NO_SOLID, jax.lax.bitcast_convert_type(nearest, jnp.float32)

            def surface() -> Triple:
                return _shade(tuple(jnp.take(c, solid, mode="clip") for c in columns), pixels, depth, camera.axes[2])

            def backdrop() -> Triple:
                return world.background(camera.position, directions, 2 * camera.half_height / height)

            return _paint(solid == _NO_SOLID, backdrop) | _paint(solid != _NO_SOLID, surface)

        tiles = _for_each(draw_tile, (corners, following)).reshape(len(tops) - 1, len(lefts) - 1, _TILE, _TILE)
        return tiles.swapaxes(1, 2).reshape(-1, (len(lefts) - 1) * _TILE)[:height, :width]


def _for_each(draw: Callable[[Any], jax.Array], jobs: Any) -> jax.Array:
    """A CPU is fastest on one job at a time, which stays in its cache and may be skipped; an accelerator on all."""
    return jax.lax.map(draw, jobs) if on_cpu() else jax.vmap(draw)(jobs)


def _cast(shape: Shape, end: int, following: jax.Array, terms: jax.Array, pixels: Triple, search: Search) -> Search:
    """Take the search through the solids of this shape, whose numbers stop short of `end`."""

    def cast_one(search: Search) -> Search:
        number, nearest = search
        row = tuple(terms[number])
        depth = entry_depth(shape, row[9:12], _through_pixels(row[:9], pixels), row[12:])
        return following[number + 1], jnp.minimum(nearest, _pack(jnp.where(depth > NEAR, depth, jnp.inf), number))

    return jax.lax.while_loop(lambda search: search[0] < end, cast_one, search)


def _paint(mask: jax.Array, channels: Callable[[], Triple]) -> jax.Array:
    """Packed colours within `mask`, and zero elsewhere."""

    def paint() -> jax.Array:
        red, green, blue = ((jnp.clip(channel, 0, 1) * 255 + 0.5).astype(jnp.int32) for channel in channels())
        return jnp.where(mask, red | green << 8 | blue << 16, 0)

    return jax.lax.cond(mask.any(), paint, lambda: jnp.zeros(mask.shape, jnp.int32))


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
