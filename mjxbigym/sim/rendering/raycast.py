"""A ray caster in JAX, for primitives. A tile at a time, it culls, finds each pixel's nearest solid, and shades."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from mjxbigym.errors import UserError
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.sim.rendering import backdrop
from mjxbigym.sim.rendering.camera import Camera, apply, compose
from mjxbigym.sim.rendering.renderer import FARTHEST_DEPTH, Images, Light, Renderer, Shots
from mjxbigym.sim.rendering.solids import Shape, Triple, encloses, entry_depth, unit_normal, visible_solids
from mjxbigym.sim.world import AMBIENT, HEADLIGHT, NEAR, OVERHEAD

# A pixel's depth and solid share one integer, so that the search is a single running minimum. Positive floats sort as
# their bits do, and the solid's number replaces the lowest of them: surfaces 0.1 mm apart are told apart at 1 m.
_SOLID_BITS = 10
_NO_SOLID = (1 << _SOLID_BITS) - 1
_TILE = 28  # pixels on a side

_FARTHEST_SHADOW = 10.0  # m from the camera
_SHADOW_GAP = 0.0005  # m; a solid any closer above a surface casts no shadow on it, so that none shadows itself


class _Placed(struct.PyTreeNode):
    """Solids as one camera sees them."""

    centre: jax.Array  # [S, 3], in the camera's frame
    axes: jax.Array  # [S, 3, 3], likewise
    half: jax.Array  # [S, 3]

    def ray_terms(self) -> jax.Array:
        """[S, 15]: the map from the camera's frame to each unit shape (9), the eye in that frame (3), and `half`."""
        to_unit = self.axes.mT / self.half[:, :, None]
        return jnp.concatenate([to_unit.reshape(-1, 9), -apply(to_unit, self.centre), self.half], axis=1)

    def in_tiles(self, x_edges: jax.Array, y_edges: jax.Array) -> jax.Array:
        """[tiles, S]. False where a solid's bounding box lies wholly outside one of the planes that bound a tile."""

        def between(axis: int, edges: jax.Array) -> jax.Array:
            # The plane through the eye and an edge has a normal of 1 along this axis, and the edge along z.
            offset = self.centre[:, axis] + edges[:, None] * self.centre[:, 2]
            x, y, z = (abs(self.axes[:, axis, i] + edges[:, None] * self.axes[:, 2, i]) for i in range(3))
            reach = x * self.half[:, 0] + y * self.half[:, 1] + z * self.half[:, 2]
            return (offset[:-1] > -reach[:-1]) & (offset[1:] < reach[1:])

        ahead = self.centre[:, 2] < (abs(self.axes[:, 2]) * self.half).sum(1)
        rows = between(1, y_edges[::-1])[::-1]
        columns = between(0, x_edges)
        return (rows[:, None] & columns & ahead).reshape(-1, len(self.half))


class RayCaster(Renderer):
    """Renders the boxes, spheres, ellipsoids, cylinders and capsules of `model`, under the world's own lights."""

    edition, is_slow = "raycast-2", False

    def __init__(self, model: mujoco.MjModel):
        self._solids = visible_solids(model)
        if (count := len(self._solids.shape)) >= _NO_SOLID:
            raise UserError(f"renderer=raycast draws under {_NO_SOLID} solids, not {count}. Use renderer=warp.")
        # It is traced once for all batch sizes.
        self._render_one = jax.jit(self._render, static_argnames=("height", "width", "with_depth"))

    def render(self, shots: Shots, height: int, width: int, depth: bool = False) -> Images:
        def render(shot: Shots) -> jax.Array:
            xpos, xmat = shot.physics.xpos, shot.physics.xmat
            return jax.lax.cond(
                shot.wanted,
                lambda: self._render_one(
                    xpos, xmat, shot.colours[:, :3], shot.camera, shot.light, height, width, depth
                ),
                lambda: jnp.zeros((1 + depth, height, width), jnp.int32),
            )

        layers = _for_each(render, shots)
        rgb = jax.lax.bitcast_convert_type(layers[:, 0], jnp.uint8)[..., :3]
        return Images(rgb, jax.lax.bitcast_convert_type(layers[:, 1], jnp.float32)[..., None] if depth else None)

    def _render(
        self,
        xpos: jax.Array,
        xmat: jax.Array,
        colours: jax.Array,
        camera: Camera,
        light: Light | None,
        height: int,
        width: int,
        with_depth: bool,
    ) -> jax.Array:
        """Render one image as int32 [layer, height, width]. The second layer, if there is one, has the depth's bits.

        The first has each pixel's three bytes in one integer, so that shading is a single vectorised loop.
        """
        solids = self._solids
        up = camera.axes[2]
        centre = xpos[solids.body] + apply(xmat[solids.body], solids.position)
        axes = compose(xmat[solids.body], solids.axes)
        reach = apply(abs(axes), solids.half)
        placed = _Placed(
            apply(camera.axes.T, centre - camera.position), compose(camera.axes.T, axes), jnp.asarray(solids.half)
        )
        terms = placed.ray_terms()
        columns = tuple(jnp.concatenate([terms[:, :12], solids.shape[:, None], colours[solids.geom]], axis=1).T)

        tops, lefts = (np.arange(0, size + _TILE, _TILE, dtype=np.float32) for size in (height, width))
        seen = placed.in_tiles(*camera.on_image_plane(tops, lefts, height, width))
        seen &= ~encloses(solids.shape, tuple(terms[:, 9:12].T))  # a solid is invisible from within
        corners = np.stack(np.meshgrid(tops[:-1], lefts[:-1], indexing="ij"), axis=-1).reshape(-1, 2)
        within = np.indices((_TILE, _TILE), np.float32).reshape(2, -1) + 0.5

        def render_tile(tile: tuple[jax.Array, jax.Array]) -> jax.Array:
            (top, left), candidates = tile
            pixels = camera.on_image_plane(top + within[0], left + within[1], height, width)
            directions = _through_pixels(tuple(camera.axes.ravel()), pixels)
            floor = _pack(backdrop.floor_depth(camera.position, directions), _NO_SOLID)
            nearest = self._least(partial(_depth_and_number, pixels), terms, candidates, floor)
            solid = nearest & _NO_SOLID
            depth = jax.lax.bitcast_convert_type(nearest, jnp.float32)

            near_enough = jnp.where(depth < _FARTHEST_SHADOW, depth, 0)
            points = tuple(eye + near_enough * d for eye, d in zip(camera.position, directions, strict=True))
            overhead = _as_candidates(_above(points, centre - reach, centre + reach) & solids.casts_shadow)
            sunlit = self._least(partial(_unshadowed, pixels, depth, up), terms, overhead, jnp.ones_like(depth))

            def surface() -> Triple:
                return _shade(tuple(jnp.take(c, solid, mode="clip") for c in columns), pixels, depth, up, sunlit, light)

            def floor_or_sky() -> Triple:
                tiles = backdrop.floor_colour(camera.position, directions, 2 * camera.half_height / height)
                on_floor = floor < _pack(jnp.inf, _NO_SOLID)
                brightness = _brightness(up[2], sunlit, light)
                channels = zip(tiles, backdrop.sky_colour(directions), strict=True)
                return tuple(jnp.where(on_floor, brightness * tile, sky) for tile, sky in channels)

            colour = _paint(solid == _NO_SOLID, floor_or_sky) | _paint(solid != _NO_SOLID, surface)
            if not with_depth:
                return colour[None]
            return jnp.stack([colour, jnp.minimum(nearest, _pack(FARTHEST_DEPTH, 0)) & ~_NO_SOLID])

        rows, across = len(tops) - 1, len(lefts) - 1
        tiles = _for_each(render_tile, (corners, _as_candidates(seen))).reshape(rows, across, -1, _TILE, _TILE)
        return tiles.transpose(2, 0, 3, 1, 4).reshape(-1, rows * _TILE, across * _TILE)[:, :height, :width]

    def _least(self, value: Callable[..., jax.Array], terms: jax.Array, candidates: jax.Array, least: jax.Array) -> Any:
        """Lower each pixel of `least` to the smallest `value(shape, number, ray terms)` among the candidate solids.

        A CPU visits only the candidates. On a GPU, a loop of unknown length would wait for the host at every turn, so
        it takes all the solids of a shape in one reduction.
        """

        def visit(shape: Shape, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            number, least = carry
            return candidates[number + 1], jnp.minimum(least, value(shape, number, tuple(terms[number])))

        number = candidates[0]
        for shape in map(Shape, np.unique(self._solids.shape)):
            numbers = np.flatnonzero(self._solids.shape == shape)
            if on_cpu():
                number, least = jax.lax.while_loop(
                    partial(_is_before, numbers[-1] + 1), partial(visit, shape), (number, least)
                )
            else:
                values = jax.vmap(partial(value, shape))(numbers, tuple(terms[numbers].T))
                least = jnp.where(candidates[numbers, None], values, least).min(0).clip(max=least)
        return least


def _is_before(end: int, carry: tuple[jax.Array, jax.Array]) -> jax.Array:
    return carry[0] < end


def _for_each(render: Callable[[Any], jax.Array], jobs: Any) -> jax.Array:
    """A CPU is fastest on one job at a time, which stays in its cache and may be skipped; an accelerator on all."""
    return jax.lax.map(render, jobs) if on_cpu() else jax.vmap(render)(jobs)


def _as_candidates(chosen: jax.Array) -> jax.Array:
    """Put a mask [..., S] of solids in the form that `_least` takes.

    On a CPU that gives, for each number from 0 to S, the first chosen solid from that number on, or else S.
    """
    if not on_cpu():
        return chosen
    count = chosen.shape[-1]
    numbers = jnp.where(jnp.pad(chosen, [(0, 0)] * (chosen.ndim - 1) + [(0, 1)]), jnp.arange(count + 1), count)
    return jax.lax.associative_scan(jnp.minimum, numbers, reverse=True, axis=chosen.ndim - 1)


def _above(points: Triple, low: jax.Array, high: jax.Array) -> jax.Array:
    """Which solids, by their bounds in the world, may lie over one of these points."""
    x, y, z = points
    across = (low[:, 0] < x.max()) & (high[:, 0] > x.min()) & (low[:, 1] < y.max()) & (high[:, 1] > y.min())
    return across & (high[:, 2] > z.min())


def _depth_and_number(pixels: Triple, shape: Shape, number: jax.Array, row: Triple) -> jax.Array:
    depth = entry_depth(shape, row[9:12], _through_pixels(row[:9], pixels), row[12:])
    return _pack(jnp.where(depth > NEAR, depth, jnp.inf), number)


def _unshadowed(pixels: Triple, depth: jax.Array, up: jax.Array, shape: Shape, _: jax.Array, row: Triple) -> jax.Array:
    """The light is straight overhead."""
    rise = tuple(row[i] * up[0] + row[i + 1] * up[1] + row[i + 2] * up[2] for i in (0, 3, 6))
    gap = entry_depth(shape, _in_unit_frame(row, pixels, depth), rise, row[12:])
    return jnp.where((gap > _SHADOW_GAP) & (gap < jnp.inf), 0.0, 1.0)


def _in_unit_frame(row: Triple, pixels: Triple, depth: jax.Array) -> Triple:
    """The point that each pixel shows, in the frame of the solid whose ray terms are `row`."""
    return tuple(eye + depth * d for eye, d in zip(row[9:12], _through_pixels(row[:9], pixels), strict=True))


def _paint(mask: jax.Array, channels: Callable[[], Triple]) -> jax.Array:
    """Packed colours within `mask`, and zero elsewhere."""

    def paint() -> jax.Array:
        red, green, blue = ((jnp.clip(channel, 0, 1) * 255 + 0.5).astype(jnp.int32) for channel in channels())
        return jnp.where(mask, red | green << 8 | blue << 16, 0)

    return jax.lax.cond(mask.any(), paint, lambda: jnp.zeros(mask.shape, jnp.int32))


def _shade(
    row: Triple, pixels: Triple, depth: jax.Array, up: jax.Array, sunlit: jax.Array, light: Light | None
) -> Triple:
    """Red, green and blue of each pixel's solid. `row` holds its ray terms, shape and colour."""
    to_unit, shape, colour = row[:9], row[12], row[13:]
    local = unit_normal(shape, _in_unit_frame(row, pixels, depth))
    x, y, z = (to_unit[i] * local[0] + to_unit[3 + i] * local[1] + to_unit[6 + i] * local[2] for i in range(3))
    scale = jax.lax.rsqrt(x * x + y * y + z * z)
    brightness = _brightness(z * scale, (up[0] * x + up[1] * y + up[2] * z) * scale * sunlit, light)
    return tuple(brightness * channel for channel in colour)


def _brightness(towards_camera: jax.Array, upwards: jax.Array, light: Light | None) -> jax.Array:
    """Of a matte surface whose unit normal has these components along the camera's axis and towards the light."""
    ambient, overhead = light or (AMBIENT, OVERHEAD)
    return ambient + HEADLIGHT * jnp.maximum(towards_camera, 0) + overhead * jnp.maximum(upwards, 0)


def _through_pixels(matrix: Triple, pixels: Triple) -> Triple:
    """A row-major 3 x 3 matrix applied to each pixel's ray (x, y, -1)."""
    return tuple(matrix[i] * pixels[0] + matrix[i + 1] * pixels[1] - matrix[i + 2] for i in (0, 3, 6))


def _pack(depth: jax.Array | float, solid: jax.Array | int) -> jax.Array:
    packed = jax.lax.bitcast_convert_type(depth, jnp.int32) & ~_NO_SOLID
    return packed | jnp.where(depth < jnp.inf, solid, _NO_SOLID)
