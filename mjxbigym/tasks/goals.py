"""The terms from which goals and failures are made. They combine with `&`, `|` and `~`."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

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

UP = (0, 0, 1)
DOWN = (0, 0, -1)
_FINGERS = [f"{side}_dex1_finger_link_{number}" for side in SIDES for number in (1, 2)]


@dataclass(frozen=True)
class Goal:
    bind: Callable[[mujoco.MjModel], Test]  # turns its names into ids, once the scene is compiled
    touches: tuple[Touch, ...] = ()  # the scene must have a sensor for each
    name: str = "goal"
    parts: tuple["Goal", ...] = ()  # if it has any, it is met exactly when all of them are

    @property
    def terms(self) -> dict[str, "Goal"]:
        """The conditions that must all hold, by name. A name that is used again gets a number."""
        terms: dict[str, Goal] = {}
        for part in self.parts or [self]:
            names = (part.name, *(f"{part.name} ({number})" for number in range(2, len(terms) + 2)))
            terms[next(name for name in names if name not in terms)] = part
        return terms

    def named(self, name: str) -> "Goal":
        """Return this goal as a single term, which `env.progress` reports under `name`."""
        return replace(self, name=name, parts=())

    def __and__(self, other: "Goal") -> "Goal":
        both = _combine(jnp.logical_and, f"{self.name} and {other.name}", self, other)
        return replace(both, parts=(self.parts or (self,)) + (other.parts or (other,)))

    def __or__(self, other: "Goal") -> "Goal":
        return _combine(jnp.logical_or, f"{self.name} or {other.name}", self, other)

    def __invert__(self) -> "Goal":
        return _combine(jnp.logical_not, f"not ({self.name})", self)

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

    parts = tuple(openings_near([joint], opening, tolerance) for joint in joints) if len(joints) > 1 else ()
    return Goal(bind, name=f"{' and '.join(joints)} {opening:.0%} open", parts=parts)


def of_poses(test: Callable[..., jax.Array], *bodies: str) -> Goal:
    """`test` is given the position [3] and the orientation [3, 3] of each of the bodies, as pairs."""

    def bind(model: mujoco.MjModel) -> Test:
        numbers = [model.body(name).id for name in bodies]
        return lambda physics: test(*((physics.xpos[number], physics.xmat[number]) for number in numbers))

    return Goal(bind, name=f"pose of {' and '.join(bodies)}")


def hand_near(sides: Sequence[str], body: str, distance: float) -> Goal:
    """The pinch point of a hand on one of these sides is within `distance` of the body's origin."""
    goal = any_of(near(body, f"{side}_wrist_yaw_link", distance, [PINCH_POINT]) for side in sides)
    return goal.named(f"{' or '.join(sides)} hand at {body}")


def near(body: str, other: str, distance: float, points: Sequence[Vector] | np.ndarray = ((0, 0, 0),)) -> Goal:
    """The body's origin is within `distance` of one of these `points` in the other's frame."""

    def test(pose: Pose, other_pose: Pose) -> jax.Array:
        places = other_pose[0] + (other_pose[1] * np.array(points)[:, None]).sum(2)
        return jnp.any(jnp.linalg.norm(places - pose[0], axis=1) <= distance)

    return of_poses(test, body, other).named(f"{body} near {other}")


def aligned(body: str, axis: str, direction: Vector, degrees: float) -> Goal:
    """The body's `axis` ("x", "y" or "z") is within `degrees` of a unit `direction` in the world."""
    column = "xyz".index(axis)
    least = math.cos(math.radians(degrees))
    goal = of_poses(lambda pose: (pose[1][:, column] * np.array(direction)).sum() >= least, body)
    return goal.named(f"{body} aligned")


def touches(part: str, other: str) -> Goal:
    """A part is a geom, or a body with all that is fixed or jointed to it."""

    def bind(model: mujoco.MjModel) -> Test:
        sensor = model.sensor(sensor_name((part, other))).id
        return lambda physics: physics.touching[sensor]

    return Goal(bind, ((part, other),), f"{part} touches {other}")


def held(body: str) -> Goal:
    """One finger is enough, and the wrist does not count."""
    return any_of(touches(body, finger) for finger in _FINGERS).named(f"{body} held")


def left_on(body: str, support: str) -> Goal:
    return touches(body, support) & (~held(body)).named(f"{body} let go")


def dropped(*bodies: str) -> Goal:
    return any_of(touches(body, "floor") for body in bodies)


def _combine(join: Callable[..., jax.Array], name: str, *goals: Goal) -> Goal:
    def bind(model: mujoco.MjModel) -> Test:
        tests = [goal.bind(model) for goal in goals]
        return lambda physics: join(*(test(physics) for test in tests))

    return Goal(bind, tuple(touch for goal in goals for touch in goal.touches), name)
