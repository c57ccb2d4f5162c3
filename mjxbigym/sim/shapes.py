"""A small vocabulary for building the robot and the props from primitives."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

Vector = Sequence[float] | np.ndarray
Span = tuple[float, float]
Colour = tuple[float, float, float]

HIDDEN_GROUP = 3  # as in MuJoCo's viewer, the cameras draw groups 0 to 2
WIRE = "wire"  # the cameras draw a box of this material as a see-through wire grid


class Layer(enum.IntFlag):
    """Collision bits. Furniture never strikes other furniture, which removes most candidate pairs."""

    NONE = 0
    MOVING = 1  # the robot and loose objects, which strike everything
    DISHWASHER_DOOR = 2  # also strikes the trays


@dataclass(frozen=True)
class Surface:
    """Contact parameters, with MuJoCo's defaults. Two geoms collide when one `strikes` a layer the other `feels`."""

    friction: tuple[float, float, float] = (1.0, 0.005, 0.0001)
    time_constant: float = 0.02  # s
    impedance: Span = (0.9, 0.95)
    priority: int = 0
    condim: int = 3
    strikes: Layer = Layer.NONE
    feels: Layer = Layer.MOVING


GHOST = Surface(feels=Layer.NONE)  # drawn, but never touched


def new_spec() -> mujoco.MjSpec:
    """An empty spec in radians, whose bodies take no mass from their geoms."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    return spec


def set_inertia(body: mujoco.MjsBody, mass: float, centre: Vector, inertia: Vector) -> None:
    """`inertia` is (xx, yy, zz, xy, xz, yz) about the centre of mass, along the body's axes."""
    body.explicitinertial = True
    body.mass = mass
    body.ipos = centre
    body.fullinertia = inertia


def add_geom(body: mujoco.MjsBody, surface: Surface, colour: Colour | None, **shape: object) -> mujoco.MjsGeom:
    """Add a geom that collides as `surface`, and is drawn unless `colour` is None."""
    return body.add_geom(
        friction=surface.friction,
        solref=(surface.time_constant, 1),
        solimp=(*surface.impedance, 0.001, 0.5, 2),
        priority=surface.priority,
        condim=surface.condim,
        contype=surface.strikes,
        conaffinity=surface.feels,
        group=0 if colour else HIDDEN_GROUP,
        rgba=(*(colour or (0.5, 0.5, 0.5)), 1),
        **shape,
    )


def add_box(
    body: mujoco.MjsBody, surface: Surface, colour: Colour | None, x: Span, y: Span, z: Span, **extra: object
) -> mujoco.MjsGeom:
    """Add a box by its two faces on each axis, in either order."""
    faces = np.array([x, y, z])
    half = np.abs(faces[:, 1] - faces[:, 0]) / 2
    return add_geom(body, surface, colour, type=mujoco.mjtGeom.mjGEOM_BOX, pos=faces.mean(1), size=half, **extra)


def add_slab(
    body: mujoco.MjsBody, surface: Surface, colour: Colour | None, centre: Vector, half: Vector, degrees: Vector
) -> mujoco.MjsGeom:
    """Add a box that is turned by `degrees` about x, then y, then z."""
    quat = Rotation.from_euler("xyz", degrees, degrees=True).as_quat(scalar_first=True)
    return add_geom(body, surface, colour, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half, quat=quat)


def add_ring(
    body: mujoco.MjsBody,
    surface: Surface,
    colour: Colour | None,
    count: int,
    centre: Span,
    half: Vector,
    tilt: float = 0,
) -> None:
    """Boxes round z, the first on +x at `centre` (radius, height). `tilt` raises their outer ends, in degrees."""
    for angle in np.arange(count) * 2 * np.pi / count:
        position = centre[0] * np.cos(angle), centre[0] * np.sin(angle), centre[1]
        add_slab(body, surface, colour, position, half, (0, -tilt, np.degrees(angle)))


def add_capsule(
    body: mujoco.MjsBody, surface: Surface, colour: Colour | None, start: Vector, end: Vector, radius: float
) -> mujoco.MjsGeom:
    kind = mujoco.mjtGeom.mjGEOM_CAPSULE
    return add_geom(body, surface, colour, type=kind, fromto=(*start, *end), size=(radius, 0, 0))


def add_visual_cylinder(body: mujoco.MjsBody, colour: Colour, start: Vector, end: Vector, radius: float) -> None:
    """Cylinders are for show only: MJX's JAX backend cannot collide them with boxes."""
    add_geom(body, GHOST, colour, type=mujoco.mjtGeom.mjGEOM_CYLINDER, fromto=(*start, *end), size=(radius, 0, 0))


def add_visual_ellipsoid(body: mujoco.MjsBody, colour: Colour, centre: Vector, radii: Vector) -> None:
    add_geom(body, GHOST, colour, type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, pos=centre, size=radii)


def rotation_matrix(quaternion: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(quaternion, scalar_first=True).as_matrix()


def about(centre: float, half: float) -> Span:
    return centre - half, centre + half


def grey(level: float) -> Colour:
    return level, level, level
