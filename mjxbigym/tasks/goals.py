"""The terms from which goals and failures are made. They combine with `&`, `|` and `~`."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.sim.joints import SIDES
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.robot import PINCH_POINT
from mjxbigym.sim.shapes import Vector
from mjxbigym.sim.touches import Touch, sensor_name

Test = Callable[[Physics], jax.Array]  # judges one world
Pose = tuple[jax.Array, jax.Array]  # position [3] and orientation [3, 3]

UP, DOWN = (0, 0, 1), (0, 0, -1)
_FINGERS = [f"{side}_dex1_finger_link_{number}" for side in SIDES for number in (1, 2)]


@dataclass(frozen=True)
class Goal:
    bind: Callable[[mujoco.MjModel], Test]  # turns its names into ids, once the scene is compiled
    touches: tuple[Touch, ...] = ()  # the scene must have a sensor for each

    def __and__(self, other: "Goal") -> "Goal":
        return _combine(jnp.logical_and, self, other)

    def __or__(self, other: "Goal") -> "Goal":
        return _combine(jnp.logical_or, self, other)

    def __invert__(self) -> "Goal":
        return _combine(jnp.logical_not, self)

    def __bool__(self) -> bool:
        raise TypeError("Combine goals with &, | and ~. Python's and, or and not would drop one of them.")


def all_of(goals: Iterable[Goal]) -> Goal:
    return functools.reduce(operator.and_, goals)


def any_of(goals: Iterable[Goal]) -> Goal:
    return functools.reduce(operator.or_, goals)


def openings_near(joints: Sequence[str], opening: float, tolerance: float) -> Goal:
    """Every joint is within `tolerance` of `opening`, both as shares of its travel."""

    def bind(model: mujoco.MjModel) -> Test:
        address = np.array([model.joint(name).qposadr[0] for name in joints])
        travel = np.array([model.joint(name).range[1] for name in joints])
        return lambda physics: jnp.all(jnp.abs(physics.qpos[address] / travel - opening) <= tolerance)

    return Goal(bind)


def of_poses(test: Callable[..., jax.Array], *bodies: str) -> Goal:
    """`test` is given the position [3] and the orientation [3, 3] of each of the bodies, as pairs."""

    def bind(model: mujoco.MjModel) -> Test:
        numbers = [model.body(name).id for name in bodies]
        return lambda physics: test(*((physics.xpos[number], physics.xmat[number]) for number in numbers))

    return Goal(bind)


def hand_near(sides: Sequence[str], body: str, distance: float) -> Goal:
    """The pinch point of a hand on one of these sides is within `distance` of the body's origin."""
    return any_of(near(body, f"{side}_wrist_yaw_link", distance, [PINCH_POINT]) for side in sides)


def near(body: str, other: str, distance: float, points: Sequence[Vector] | np.ndarray = ((0, 0, 0),)) -> Goal:
    """The body's origin is within `distance` of one of these `points` in the other's frame."""

    def test(pose: Pose, other_pose: Pose) -> jax.Array:
        places = other_pose[0] + (other_pose[1] * np.array(points)[:, None]).sum(2)
        return jnp.any(jnp.linalg.norm(places - pose[0], axis=1) <= distance)

    return of_poses(test, body, other)


def aligned(body: str, axis: str, direction: Vector, degrees: float) -> Goal:
    """The body's `axis` ("x", "y" or "z") is within `degrees` of a unit `direction` in the world."""
    column, least = "xyz".index(axis), math.cos(math.radians(degrees))
    return of_poses(lambda pose: (pose[1][:, column] * np.array(direction)).sum() >= least, body)


def touches(part: str, other: str) -> Goal:
    """A part is a geom, or a body with all that is fixed or jointed to it."""

    def bind(model: mujoco.MjModel) -> Test:
        sensor = model.sensor(sensor_name((part, other))).id
        return lambda physics: physics.touching[sensor]

    return Goal(bind, ((part, other),))


def held(body: str) -> Goal:
    """One finger is enough, and the wrist does not count."""
    return any_of(touches(body, finger) for finger in _FINGERS)


def left_on(body: str, support: str) -> Goal:
    return touches(body, support) & ~held(body)


def dropped(*bodies: str) -> Goal:
    return any_of(touches(body, "floor") for body in bodies)


def _combine(join: Callable[..., jax.Array], *goals: Goal) -> Goal:
    def bind(model: mujoco.MjModel) -> Test:
        tests = [goal.bind(model) for goal in goals]
        return lambda physics: join(*(test(physics) for test in tests))

    return Goal(bind, tuple(touch for goal in goals for touch in goal.touches))
