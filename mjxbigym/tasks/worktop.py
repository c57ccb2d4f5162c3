"""Tasks with things on the worktop: mugs, a spoon, pans and a sandwich."""

from functools import partial

import numpy as np

from mjxbigym.sim.props.cabinets import closed_cabinet, door_cabinet, wall_cabinet
from mjxbigym.sim.props.cookware import board, pan, sandwich, saucepan, spatula
from mjxbigym.sim.props.tableware import mug, spoon
from mjxbigym.sim.scene import FACING_ROBOT, Prop
from mjxbigym.sim.shapes import Vector
from mjxbigym.tasks.draws import pick, scatter, turned
from mjxbigym.tasks.goals import DOWN, UP, aligned, all_of, held, left_on, touches
from mjxbigym.tasks.task import Layout, Task

_SPAWN = (0.24, 0, 0)
_CLOSED_CABINET = Prop("cabinet", closed_cabinet, (1.2, 0, 0), FACING_ROBOT)
_FROM_BEHIND = ((0.55, 0, 0.9), (1.9, -1.3, 1.6))


def _spot_on_the_grid(rng: np.random.RandomState, z: float) -> np.ndarray:
    row, column = divmod(pick(rng, 8, 1)[0], 4)
    return (0.67 + 0.1 * row, -0.15 + 0.1 * column, z) + scatter(rng, 0.03, 0.03)


def _invert_mug(rng: np.random.RandomState) -> Layout:
    return Layout(_SPAWN, poses={"mug": (_spot_on_the_grid(rng, 1.0), turned("XZ", 180, 180 + rng.uniform(-30, 30)))})


FLIP_CUP = Task(
    "flip_cup",
    "Stand the upside-down mug upright.",
    props=(_CLOSED_CABINET, Prop("mug", mug)),
    layout=_invert_mug,
    goal=aligned("mug", "z", UP, 5) & left_on("mug", "cabinet/worktop"),
    time_limit=1850,
    max_contacts=72,
    torso_pitch=True,
    outside_view=_FROM_BEHIND,
)


def _stand_spoon_in_mug(rng: np.random.RandomState) -> Layout:
    spot = _spot_on_the_grid(rng, 0.86)
    poses = {"mug": (spot, turned("Z", 180 + rng.uniform(-180, 180))), "spoon": (spot + (0, 0, 0.15), turned("X", 90))}
    return Layout(_SPAWN, poses=poses)


FLIP_CUTLERY = Task(
    "flip_cutlery",
    "Turn the spoon round, so that it stands in the mug with its bowl down.",
    props=(_CLOSED_CABINET, Prop("mug", mug), Prop("spoon", spoon)),
    layout=_stand_spoon_in_mug,
    goal=aligned("spoon", "y", DOWN, 50) & left_on("spoon", "mug") & (~held("mug")).named("mug let go"),
    time_limit=1950,
    torso_pitch=True,
    outside_view=_FROM_BEHIND,
)

_MUGS = ("mug_0", "mug_1")


def _stand_mugs(rng: np.random.RandomState) -> Layout:
    spots = [(0.8, -0.15 + 0.15 * cell, 1.0) + scatter(rng, 0.03, 0.03) for cell in pick(rng, 3, 2)]
    poses = {name: (spot, turned("Z", 180 + rng.uniform(-30, 30))) for name, spot in zip(_MUGS, spots, strict=True)}
    return Layout(_SPAWN, poses=poses)


PUT_CUPS = Task(
    "put_cups",
    "Open the wall cupboard and put both mugs on its bottom board.",
    props=(
        Prop("cabinet", partial(door_cabinet, "left"), (1.2, 0, 0), FACING_ROBOT),
        Prop("wall_cabinet", partial(wall_cabinet, glazed=True), (1.0, 0, -0.32), FACING_ROBOT),
        *(Prop(name, mug) for name in _MUGS),
    ),
    layout=_stand_mugs,
    goal=all_of(left_on(name, "wall_cabinet/bottom") for name in _MUGS),
    time_limit=3000,
    max_contacts=135,
    torso_pitch=True,
    outside_view=((0.5, 0, 1.0), (-0.9, -2.0, 1.7)),
)


def _shelve_saucepan(rng: np.random.RandomState) -> Layout:
    pose = (0.77, 0.1, 0.5) + scatter(rng, 0.05, 0.05), turned("Z", 90 + scatter(rng, 0, 0, 20)[2])
    return Layout(_SPAWN, poses={"saucepan": pose})


SAUCEPAN_TO_HOB = Task(
    "saucepan_to_hob",
    "Open the cabinet and lift the saucepan from its shelf to the hob.",
    props=(
        Prop("cabinet", partial(door_cabinet, "left", hob=True), (1.2, 0, 0), FACING_ROBOT),
        Prop("saucepan", saucepan),
    ),
    layout=_shelve_saucepan,
    goal=left_on("saucepan", "cabinet/hob"),
    time_limit=4650,
    torso_pitch=True,
    outside_view=((0.45, 0, 0.68), (-0.7, 2.1, 1.6)),
)


def _fry_sandwich(rng: np.random.RandomState) -> Layout:
    poses = {}

    def place(name: str, spot: Vector, spread: float, yaw: float, yaw_spread: float) -> np.ndarray:
        position = spot + scatter(rng, spread, spread)
        poses[name] = position, turned("Z", yaw + scatter(rng, 0, 0, yaw_spread)[2])
        return position

    in_pan = place("pan", (0.72, 0.155, 0.87), 0.02, -90, 15)
    place("spatula", in_pan + (-0.02, 0.02, 0.08), 0, 90, 0)
    place("board", (0.7, -0.6, 0.88), 0, 0, 5)
    place("sandwich", in_pan + (0, 0, 0.04), 0.01, 0, 180)
    return Layout((0.1, 0.25, 0), poses=poses)


SANDWICH_REMOVE = Task(
    "sandwich_remove",
    "Get the sandwich from the pan to the board without a finger touching it.",
    props=(
        Prop("stove", partial(door_cabinet, "right", hob=True), (1.1, 0, 0), FACING_ROBOT),
        Prop("cabinet", partial(door_cabinet, "left", shelf=False), (1.1, -0.6, 0), FACING_ROBOT),
        *(Prop(build.__name__, build) for build in (pan, spatula, board, sandwich)),
    ),
    layout=_fry_sandwich,
    goal=(aligned("sandwich", "z", UP, 10) | aligned("sandwich", "z", DOWN, 10)).named("sandwich flat")
    & touches("sandwich", "board"),
    failure=held("sandwich"),
    time_limit=3150,
    max_contacts=102,
    torso_pitch=True,
    outside_view=((0.5, -0.15, 0.85), (2.3, -1.4, 1.8)),
)
