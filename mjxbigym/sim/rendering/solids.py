"""Rays against the three solids that can be drawn. Each is the unit shape, stretched by its half sizes.

Vectors are triples of arrays, so that XLA fuses a whole test into one vectorised loop over the pixels.
"""

import enum
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.sim.shapes import HIDDEN_GROUP, WIRE, rotation_matrix

Triple = tuple[jax.Array, ...]

WIRE_PITCH, WIRE_WIDTH = 0.04, 0.006  # m


class Shape(enum.IntEnum):
    BOX = 0
    WIRE_BOX = 1
    CYLINDER = 2
    ELLIPSOID = 3


@dataclass(frozen=True)
class Solids:
    """The visible geoms of a scene, sorted by shape. Poses are in the frame of each solid's body."""

    shape: np.ndarray  # [S]
    geom: np.ndarray  # [S]
    body: np.ndarray  # [S]
    position: np.ndarray  # [S, 3]
    axes: np.ndarray  # [S, 3, 3]
    half: np.ndarray  # [S, 3]
    casts_shadow: np.ndarray  # [S]


def is_plain(model: mujoco.MjModel) -> bool:
    """Whether all that can be seen above the floor is primitives with no texture."""
    geoms = visible_geoms(model)
    materials = model.geom_matid[geoms]
    return not (model.geom_dataid[geoms] >= 0).any() and not (model.mat_texid[materials[materials >= 0]] >= 0).any()


def visible_solids(model: mujoco.MjModel) -> Solids:
    rows = []
    for geom in visible_geoms(model):
        axes = rotation_matrix(model.geom_quat[geom])
        for shape, rise, half in _pieces(model, int(geom)):
            rows.append((shape, geom, model.geom_bodyid[geom], model.geom_pos[geom] + rise * axes[:, 2], axes, half))
    shapes, geoms, bodies, *geometry = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    position, axes, half = (np.array(field, np.float32) for field in geometry)
    casts_shadow = model.geom_castshadow[list(geoms)] > 0
    return Solids(np.array(shapes), np.array(geoms), np.array(bodies), position, axes, half, casts_shadow)


def visible_geoms(model: mujoco.MjModel) -> np.ndarray:
    return np.flatnonzero((model.geom_group < HIDDEN_GROUP) & (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE))


def is_wire(model: mujoco.MjModel, geom: int) -> bool:
    """Whether this box stands for a sheet of wires."""
    material = model.geom_matid[geom]
    return bool(material >= 0 and model.material(material).name.rpartition("/")[2] == WIRE)


def _pieces(model: mujoco.MjModel, geom: int) -> list[tuple[Shape, float, np.ndarray]]:
    """A geom as (shape, offset along its z axis, half sizes)."""
    size = model.geom_size[geom]
    ball, rod = size[[0, 0, 0]], size[[0, 0, 1]]
    match mujoco.mjtGeom(model.geom_type[geom]):
        case mujoco.mjtGeom.mjGEOM_BOX:
            return [(Shape.WIRE_BOX if is_wire(model, geom) else Shape.BOX, 0, size)]
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return [(Shape.ELLIPSOID, 0, ball)]
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return [(Shape.ELLIPSOID, 0, size)]
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            return [(Shape.CYLINDER, 0, rod)]
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            return [(Shape.CYLINDER, 0, rod), (Shape.ELLIPSOID, -size[1], ball), (Shape.ELLIPSOID, size[1], ball)]
    body = model.body(model.geom_bodyid[geom]).name
    raise UserError(f"renderer=raycast draws only primitives, and body {body!r} has others. Leave out renderer=.")


def entry_depth(shape: Shape, origin: Triple, direction: Triple, half: Triple) -> jax.Array:
    """The multiple of `direction` at which a ray enters the unit shape; infinite if it misses."""
    if shape == Shape.ELLIPSOID:
        enter, leave = _round_interval(origin, direction)
    elif shape == Shape.CYLINDER:
        enter, leave = _overlap(_round_interval(origin[:2], direction[:2]), _slab_interval(origin[2], direction[2]))
    else:
        x, y, z = map(_slab_interval, origin, direction)
        enter, leave = _overlap(_overlap(x, y), z)
    hit = enter <= leave
    if shape == Shape.WIRE_BOX:
        hit &= _on_wire(tuple(o + enter * d for o, d in zip(origin, direction, strict=True)), half)
    return jnp.where(hit, enter, jnp.inf)


def encloses(shape: np.ndarray, point: Triple) -> jax.Array:
    """Whether each unit shape has its `point` inside."""
    x, y, z = (coordinate * coordinate for coordinate in point)
    across = jnp.where(shape == Shape.CYLINDER, x + y, jnp.maximum(x, y))
    return jnp.where(shape == Shape.ELLIPSOID, x + y + z, jnp.maximum(across, z)) < 1


def unit_normal(shape: jax.Array, point: Triple) -> Triple:
    """The outward normal, not normalised, at a point on the surface of each pixel's unit shape."""
    x, y, z = point
    reach = jnp.maximum(jnp.maximum(abs(x), abs(y)), abs(z))
    on_cap = z * z > x * x + y * y
    box = [abs(coordinate) >= reach for coordinate in point]
    cylinder = [~on_cap, ~on_cap, on_cap]
    return tuple(
        jnp.where(jnp.where(shape == Shape.CYLINDER, round_face, flat_face) | (shape == Shape.ELLIPSOID), coordinate, 0)
        for coordinate, flat_face, round_face in zip(point, box, cylinder, strict=True)
    )


def _slab_interval(origin: jax.Array, direction: jax.Array) -> tuple[jax.Array, jax.Array]:
    inverse = 1 / jnp.where(direction == 0, 1e-20, direction)
    middle = -origin * inverse
    return middle - abs(inverse), middle + abs(inverse)


def _round_interval(origin: Triple, direction: Triple) -> tuple[jax.Array, jax.Array]:
    """Inside the unit sphere or circle. Measuring from the closest approach keeps float32 exact on thin solids."""
    inverse = 1 / (_dot(direction, direction) + 1e-20)
    middle = -_dot(origin, direction) * inverse
    closest = tuple(o + middle * d for o, d in zip(origin, direction, strict=True))
    squared = (1 - _dot(closest, closest)) * inverse
    reach = jnp.where(squared >= 0, jnp.sqrt(abs(squared)), -1)
    return middle - reach, middle + reach


def _overlap(a: tuple[jax.Array, jax.Array], b: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    return jnp.maximum(a[0], b[0]), jnp.minimum(a[1], b[1])


def _on_wire(point: Triple, half: Triple) -> jax.Array:
    """Wires run along the edges of a sheet and evenly across it. The sheet's thin axis has none."""
    on_wire = jnp.zeros(point[0].shape, bool)
    for coordinate, extent in zip(point, half, strict=True):
        cells = jnp.maximum(jnp.round(2 * extent / WIRE_PITCH), 1)
        along = (coordinate + 1) * (cells / 2)
        on_wire |= (extent > WIRE_PITCH / 2) & (abs(along - jnp.round(along)) < WIRE_WIDTH / 4 * cells / extent)
    return on_wire


def _dot(a: Triple, b: Triple) -> jax.Array:
    return sum((p * q for p, q in zip(a[1:], b[1:], strict=True)), a[0] * b[0])
