"""The floor and the sky, computed along each ray."""

import jax
import jax.numpy as jnp

from mjxbigym.sim.rendering.solids import Triple
from mjxbigym.sim.world import DARK_TILE, HAZE, LIGHT_TILE, LINE, TEXELS, TILE, ZENITH

_LINE_WIDTH = 4 * TILE / TEXELS


def floor_depth(eye: jax.Array, direction: Triple) -> jax.Array:
    return jnp.where((direction[2] < 0) & (eye[2] > 0), eye[2] / jnp.maximum(-direction[2], 1e-6), jnp.inf)


def floor_colour(eye: jax.Array, direction: Triple, pixel_angle: jax.Array) -> Triple:
    """Red, green and blue where each ray meets the floor, before any light falls on it."""
    depth = eye[2] / jnp.maximum(-direction[2], 1e-6)
    # Averaging the pattern over a pixel's footprint keeps the far floor from sparkling.
    footprint = depth * pixel_angle / (abs(_rise(direction)) + 1e-4)
    (checker_x, line_x), (checker_y, line_y) = (_stripes(eye[i] + depth * direction[i], footprint) for i in (0, 1))
    light_share = (1 - checker_x * checker_y) / 2
    line_share = jnp.maximum(line_x, line_y)
    tiles = (dark + (light - dark) * light_share for light, dark in zip(LIGHT_TILE, DARK_TILE, strict=True))
    return tuple(tile + (LINE - tile) * line_share for tile in tiles)


def sky_colour(direction: Triple) -> Triple:
    rise = jnp.maximum(_rise(direction), 0)
    return tuple(haze + (zenith - haze) * rise for zenith, haze in zip(ZENITH, HAZE, strict=True))


def _rise(direction: Triple) -> jax.Array:
    return direction[2] * jax.lax.rsqrt(direction[0] ** 2 + direction[1] ** 2 + direction[2] ** 2)


def _stripes(position: jax.Array, footprint: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return, along one axis, a square wave in [-1, 1] that flips at each tile, and a line's share of the pixel."""
    offset = position - 2 * TILE * jnp.floor(position / (2 * TILE)) - TILE  # from the nearest line; % is much slower
    to_edge = jnp.minimum(abs(offset), TILE - abs(offset))
    checker = jnp.sign(offset) * jnp.minimum(2 * to_edge / footprint, 1)
    covered = jnp.clip((_LINE_WIDTH + footprint) / 2 - abs(offset), 0, _LINE_WIDTH)
    return checker, jnp.minimum(covered / footprint, 1)
