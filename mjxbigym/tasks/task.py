"""A task is a value: its props, how a seed lays them out, and its goal."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mjxbigym.sim.scene import Prop
from mjxbigym.sim.shapes import Colour, Vector
from mjxbigym.sim.touches import Touch
from mjxbigym.tasks.goals import Goal


@dataclass(frozen=True)
class Layout:
    """Where everything is before the warm-up. What it does not name stays at the scene's default."""

    spawn: tuple[float, float, float] = (0, 0, 0)  # the pelvis's x, y and yaw
    joints: Mapping[str, float] = field(default_factory=dict)
    positions: Mapping[str, Vector] = field(default_factory=dict)  # of props that have no joint, by body
    poses: Mapping[str, tuple[Vector, Rotation]] = field(default_factory=dict)  # of loose objects


@dataclass(frozen=True)
class Lamp:
    """A geom that takes another colour while a goal is met, for the cameras to see."""

    geom: str
    colour: Colour
    goal: Goal


@dataclass(frozen=True)
class TaskFile:
    """The user's file that defined a task."""

    path: Path
    code: str  # a digest of it and of what it imports
    demonstrator: object  # the one that it defined, which `code` stands for


@dataclass(frozen=True)
class Task:
    name: str
    description: str
    props: tuple[Prop, ...]
    layout: Callable[[np.random.RandomState], Layout]  # makes upstream's draws, in upstream's order
    goal: Goal
    time_limit: int  # control steps
    torso_pitch: bool  # whether the action has the 21st slot and the state has the waist
    failure: Goal | None = None  # ends the episode as soon as it is met
    max_contacts: int = 48  # per world; sizes the fixed buffers of the MJX engines
    pinned: tuple[str, ...] = ()  # joints held where the layout put them throughout the warm-up
    lamps: tuple[Lamp, ...] = ()  # as upstream, a lamp changes only on steps where all before it are lit
    demonstrator: Callable[[Any], Iterator[None]] | None = None  # a user's script; ours are in `demos.scripted`
    file: TaskFile | None = None
    outside_view: tuple[Vector, Vector] = ((0.4, 0, 0.75), (-1.1, -2.0, 1.75))  # what videos look at, and from where
    variant_of: str | None = None  # the name of a task whose runs may be scored on this one

    @property
    def touches(self) -> list[Touch]:
        """All that its rules ask about."""
        rules = self.goal, self.failure, *(lamp.goal for lamp in self.lamps)
        return [touch for rule in rules if rule is not None for touch in rule.touches]
