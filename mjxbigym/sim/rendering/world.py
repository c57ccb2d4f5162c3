"""Light, floor and sky, after upstream's world."""

import jax
import jax.numpy as jnp

from mjxbigym.sim.rendering.solids import Triple

# Upstream's lights (0.3, 0.6 and 0.7) burn every white top to pure white and rely on shadows to show its edges.
# We cast no shadows, so ours are dimmer.
AMBIENT, HEADLIGHT, OVERHEAD = 0.35, 0.5, 0.35

TILE = 0.2  # m; a line runs round every second tile
LINE_WIDTH = 0.004
FLOOR_GAIN = 1.3  # brings the floor to the brightness that it has under upstream's lights
LIGHT_TILE, DARK_TILE, LINE = (0.2, 0.3, 0.4), (0.1, 0.2, 0.3), 0.45
ZENITH, HAZE = (0.3, 0.5, 0.7), (0.15, 0.25, 0.35)


def brightness(towards_camera: jax.Array, upwards: jax.Array) -> jax.Array:
    """Of a matte surface whose unit normal has these components along the camera's axis and the vertical."""
    return AMBIENT + HEADLIGHT * jnp.maximum(towards_camera, 0) + OVERHEAD * jnp.maximum(upwards, 0)


def floor_depth(eye: jax.Array, direction: Triple) -> jax.Array:
    return jnp.where((direction[2] < 0) & (eye[2] > 0), eye[2] / jnp.maximum(-direction[2], 1e-6), jnp.inf)


def background(eye: jax.Array, direction: Triple, pixel_angle: jax.Array) -> Triple:
    """Red, green and blue of the floor or the sky along each ray."""
    depth = floor_depth(eye, direction)
    on_floor = depth < jnp.inf
    depth = jnp.where(on_floor, depth, 1)
    rise = direction[2] * jax.lax.rsqrt(direction[0] ** 2 + direction[1] ** 2 + direction[2] ** 2)
    # Averaging the pattern over a pixel's footprint keeps the far floor from sparkling.
    footprint = depth * pixel_angle * jax.lax.rsqrt(abs(rise) + 1e-4)
    (checker_x, line_x), (checker_y, line_y) = (_stripes(eye[i] + depth * direction[i], footprint) for i in (0, 1))
    light_share, line_share = (1 - checker_x * checker_y) / 2, jnp.maximum(line_x, line_y)
    channels = []
    for light, dark, zenith, haze in zip(LIGHT_TILE, DARK_TILE, ZENITH, HAZE, strict=True):
        tile = dark + (light - dark) * light_share
        floor = FLOOR_GAIN * (tile + (LINE - tile) * line_share)
        channels.append(jnp.where(on_floor, floor, haze + (zenith - haze) * jnp.maximum(rise, 0)))
    return tuple(channels)


def _stripes(position: jax.Array, footprint: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Along one axis: a square wave in [-1, 1] that flips at every tile, and the share of the pixel under a line."""
    offset = position - 2 * TILE * jnp.floor(position / (2 * TILE)) - TILE  # from the nearest line; % is much slower
    to_edge = jnp.minimum(abs(offset), TILE - abs(offset))
    checker = jnp.sign(offset) * jnp.minimum(2 * to_edge / footprint, 1)
    covered = jnp.clip((LINE_WIDTH + footprint) / 2 - abs(offset), 0, LINE_WIDTH)
    return checker, jnp.minimum(covered / footprint, 1)
