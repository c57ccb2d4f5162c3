"""Tasks at the dishwasher."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from mjxbigym.sim.props.cabinets import bare_worktop, closed_cabinet
from mjxbigym.sim.props.dishwasher import BOTTOM_TRAY_TRAVEL, MIDDLE_TRAY_TRAVEL, dishwasher, plinth
from mjxbigym.sim.props.moving_parts import QUARTER_TURN
from mjxbigym.sim.props.tabletop import DRAINER_SLOTS, drainer
from mjxbigym.sim.props.tableware import fork, knife, mug, plate
from mjxbigym.sim.scene import FACING_ROBOT, Prop
from mjxbigym.tasks.draws import pick, scatter, turned
from mjxbigym.tasks.goals import Goal, aligned, all_of, dropped, left_on, openings_near
from mjxbigym.tasks.task import Layout, Task

_WIDE_OPEN = {
    "dishwasher/door": QUARTER_TURN,
    "dishwasher/middle_tray": MIDDLE_TRAY_TRAVEL,
    "dishwasher/bottom_tray": BOTTOM_TRAY_TRAVEL,
}

DISHWASHER_CLOSE = Task(
    "dishwasher_close",
    "Slide both trays in and shut the door.",
    props=(Prop("plinth", plinth, (0.92, 0, 0)), Prop("dishwasher", dishwasher, (1.2, 0, 0.25), FACING_ROBOT)),
    layout=lambda rng: Layout(spawn=(0, -0.8, 0), joints=_WIDE_OPEN),
    goal=openings_near(list(_WIDE_OPEN), 0, tolerance=0.05),
    time_limit=4650,
    torso_pitch=True,
    outside_view=((0.3, -0.2, 0.68), (-1.2, 1.7, 1.8)),
)


def _loading_task(
    load: Literal["cups", "cutlery", "plates"],
    description: str,
    time_limit: int,
    items: Sequence[Prop],
    place: Callable[[np.random.RandomState], Layout],
    goal: Goal,
    failure: Goal,
) -> Task:
    tray = "dishwasher/middle_tray" if load == "cups" else "dishwasher/bottom_tray"
    opened = {name: _WIDE_OPEN[name] for name in ("dishwasher/door", tray)}
    return Task(
        f"dishwasher_load_{load}",
        description,
        props=(
            Prop("dishwasher", partial(dishwasher, load), (1, 0, 0), FACING_ROBOT),
            Prop("cover", bare_worktop, (1, 0, 0), FACING_ROBOT),
            Prop("cabinet", closed_cabinet, (1, -0.6, 0), FACING_ROBOT),
            *items,
        ),
        layout=lambda rng: replace(place(rng), spawn=(0, -0.6, 0), joints=opened),
        goal=goal,
        failure=failure,
        time_limit=time_limit,
        torso_pitch=True,
        max_contacts=126 if load == "cups" else Task.max_contacts,  # for the mugs' landing in the warm-up
        outside_view=((0.3, -0.3, 0.68), (-1.0, 1.6, 1.9)),
    )


_MUGS = ("mug_0", "mug_1")
_CUTLERY = ("knife", "fork")
_PLATES = ("plate_0", "plate_1")


def _invert_mugs(rng: np.random.RandomState) -> Layout:
    poses = {}
    for name, y in zip(_MUGS, (-0.6, -0.45), strict=True):
        orientation = turned("XZ", 180, 180 + rng.uniform(-30, 30))
        poses[name] = (0.6, y, 1.0) + scatter(rng, 0.05, 0.02), orientation
    return Layout(poses=poses)


def _stand_cutlery_in_mug(rng: np.random.RandomState) -> Layout:
    orientation = turned("Z", rng.uniform(-90, 90))
    position = (0.65, -0.6, 0.86) + scatter(rng, 0.05, 0.05)
    poses = {"mug": (position, orientation)}
    for name, degrees in zip(_CUTLERY, (0, 90), strict=True):
        poses[name] = position + turned("Z", degrees + rng.uniform(-5, 5)).apply((0.02, 0, 0.15)), turned("X", 90)
    return Layout(poses=poses)


def _rack_plates(rng: np.random.RandomState) -> Layout:
    position = (0.6, -0.6, 0.86) + scatter(rng, 0.05, 0.05)
    places = position + DRAINER_SLOTS[2 * pick(rng, 3, 2)] + (0, -0.01, 0.05)
    poses = {name: (place, turned("XZ", -90, 90)) for name, place in zip(_PLATES, places, strict=True)}
    return Layout(positions={"drainer": position}, poses=poses)


DISHWASHER_LOAD_CUPS = _loading_task(
    "cups",
    "Move both mugs from the worktop to the upper tray.",
    2000,
    [Prop(name, mug) for name in _MUGS],
    _invert_mugs,
    goal=all_of(left_on(name, "dishwasher/middle_tray") for name in _MUGS),
    failure=dropped(*_MUGS),
)
DISHWASHER_LOAD_CUTLERY = _loading_task(
    "cutlery",
    "Move the knife and the fork from the mug to the basket.",
    2650,
    [Prop("knife", knife), Prop("fork", fork), Prop("mug", mug)],
    _stand_cutlery_in_mug,
    goal=all_of(left_on(name, "dishwasher/basket") for name in _CUTLERY),
    failure=dropped(*_CUTLERY),
)
DISHWASHER_LOAD_PLATES = _loading_task(
    "plates",
    "Stand both plates from the drainer in the bottom tray.",
    3150,
    [Prop("drainer", drainer), *(Prop(name, plate) for name in _PLATES)],
    _rack_plates,
    goal=all_of(
        (aligned(name, "z", (0, 1, 0), 20) | aligned(name, "z", (0, -1, 0), 20))
        & left_on(name, "dishwasher/bottom_tray")
        for name in _PLATES
    ),
    failure=dropped(*_PLATES),
)
