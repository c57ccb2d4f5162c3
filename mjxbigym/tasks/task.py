"""A task is a value: its props, how a seed lays them out, and its goal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import jax
import mujoco
import numpy as np

from mjxbigym.sim.physics import Physics
from mjxbigym.sim.scene import Prop
from mjxbigym.sim.shapes import Colour, Vector

# A goal is bound to a compiled scene, which turns its names into ids. The result judges one world.
Goal = Callable[[mujoco.MjModel], Callable[[Physics], jax.Array]]


@dataclass(frozen=True)
class Layout:
    """Where everything is before the warm-up. What it does not name stays at the scene's default."""

    spawn: tuple[float, float, float] = (0, 0, 0)  # the pelvis's x, y and yaw
    joints: Mapping[str, float] = field(default_factory=dict)
    positions: Mapping[str, Vector] = field(default_factory=dict)  # of props that have no joint, by body


@dataclass(frozen=True)
class Lamp:
    """A geom that takes another colour while a goal is met, for the cameras to see."""

    geom: str
    colour: Colour
    goal: Goal


@dataclass(frozen=True)
class Task:
    name: str
    description: str
    props: tuple[Prop, ...]
    layout: Callable[[np.random.RandomState], Layout]  # makes upstream's draws, in upstream's order
    goal: Goal
    time_limit: int  # control steps
    torso_pitch: bool  # whether the action has the 21st slot and the state has the waist
    pinned: tuple[str, ...] = ()  # joints held where the layout put them throughout the warm-up
    lamps: tuple[Lamp, ...] = ()  # as upstream, a lamp changes only on steps where all before it are lit
    outside_view: tuple[Vector, Vector] = ((0.4, 0, 0.75), (-1.1, -2.0, 1.75))  # what videos look at, and from where
