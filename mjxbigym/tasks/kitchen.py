"""Opening and closing the drawers and the cupboard at the kitchen counter."""

import math
from functools import partial

import numpy as np

from mjxbigym.sim.props.cabinets import DRAWER_TRAVEL, door_cabinet, drawer_cabinet, wall_cabinet
from mjxbigym.sim.props.moving_parts import QUARTER_TURN
from mjxbigym.sim.scene import FACING_ROBOT, Prop
from mjxbigym.tasks.goals import openings_near
from mjxbigym.tasks.task import Layout, Task

_COUNTER = (
    Prop("drawers", drawer_cabinet, (1.2, 0, 0), FACING_ROBOT),
    Prop("right_cabinet", partial(door_cabinet, "left"), (1.2, -0.6, 0), FACING_ROBOT),
    Prop("left_cabinet", partial(door_cabinet, "right"), (1.2, 0.6, 0), FACING_ROBOT),
)


def _drawer_task(name: str, description: str, time_limit: int, start: tuple[float, float], end: float) -> Task:
    def layout(rng: np.random.RandomState) -> Layout:
        spawn = rng.uniform(0.12, 0.14), rng.uniform(-0.05, 0.05), math.radians(rng.uniform(-5, 5))
        return Layout(spawn, joints={"drawers/top_drawer": DRAWER_TRAVEL * rng.uniform(*start)})

    return Task(
        name,
        description,
        props=(*_COUNTER, Prop("wall_cabinet", wall_cabinet, (1.2, 0, 0), FACING_ROBOT)),
        layout=layout,
        goal=openings_near(["drawers/top_drawer"], end, tolerance=0.1),
        time_limit=time_limit,
        torso_pitch=False,
        pinned=("drawers/bottom_drawer", "drawers/middle_drawer", "drawers/top_drawer"),
    )


DRAWER_TOP_OPEN = _drawer_task("drawer_top_open", "Pull the top drawer out.", 1350, start=(0, 0.15), end=1)
DRAWER_TOP_CLOSE = _drawer_task("drawer_top_close", "Push the top drawer in.", 850, start=(0.85, 1), end=0)


def _cupboard_task(name: str, description: str, time_limit: int, spawn_x: float, end: float) -> Task:
    doors = ["wall_cabinet/door_right", "wall_cabinet/door_left"]
    return Task(
        name,
        description,
        props=(*_COUNTER, Prop("wall_cabinet", wall_cabinet, (1.0, 0, -0.32), FACING_ROBOT)),
        layout=lambda rng: Layout((spawn_x, 0, 0), joints=dict.fromkeys(doors, QUARTER_TURN * (1 - end))),
        goal=openings_near(doors, end, tolerance=0.1),
        time_limit=time_limit,
        torso_pitch=True,
        outside_view=((0.45, 0, 1.0), (-1.3, -1.9, 1.9)),
    )


WALL_CUPBOARD_OPEN = _cupboard_task("wall_cupboard_open", "Open both doors of the wall cupboard.", 1450, 0.24, end=1)
WALL_CUPBOARD_CLOSE = _cupboard_task("wall_cupboard_close", "Shut both doors of the wall cupboard.", 1700, -0.2, end=0)
