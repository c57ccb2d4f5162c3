"""Tasks at a table: plates, cubes and the box."""

import itertools
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.sim.props.cabinets import door_cabinet
from mjxbigym.sim.props.tabletop import BOX_HALF, DRAINER_SLOTS, cardboard_box, cube, drainer, pad, table
from mjxbigym.sim.props.tableware import plate
from mjxbigym.sim.scene import FACING_ROBOT, Prop
from mjxbigym.tasks.draws import pick, scatter, turned
from mjxbigym.tasks.goals import Goal, Pose, aligned, all_of, any_of, dropped, held, left_on, near, of_poses, touches
from mjxbigym.tasks.task import Layout, Task

_TABLE = Prop("table", table, (0.7, 0, -0.25), FACING_ROBOT)


def _plate_task(name: str, description: str, time_limit: int, plates: list[str], torso_pitch: bool) -> Task:
    def layout(rng: np.random.RandomState) -> Layout:
        start, target = ((0.55, y, 0.7) + scatter(rng, 0.05, 0.05) for y in (0.24, -0.24))
        slots = DRAINER_SLOTS[pick(rng, 6, len(plates))]
        return Layout(
            positions={"start_drainer": start, "target_drainer": target},
            poses={
                name: (start + slot + (0, 0.01, 0), turned("X", 85)) for name, slot in zip(plates, slots, strict=True)
            },
        )

    return Task(
        name,
        description,
        props=(
            _TABLE,
            Prop("start_drainer", drainer),
            Prop("target_drainer", drainer),
            *(Prop(p, plate) for p in plates),
        ),
        layout=layout,
        goal=all_of(
            near(p, "target_drainer", 0.05, DRAINER_SLOTS)
            & aligned(p, "z", (0, -1, 0), 20)
            & left_on(p, "target_drainer")
            & ~touches(p, "table")
            for p in plates
        ),
        failure=dropped(*plates),
        time_limit=time_limit,
        torso_pitch=torso_pitch,
        outside_view=((0.35, 0, 0.75), (1.9, -1.5, 1.6)),
    )


MOVE_PLATE = _plate_task(
    "move_plate", "Carry the plate from the left drainer to the right one.", 1700, ["plate_0"], False
)
MOVE_TWO_PLATES = _plate_task(
    "move_two_plates", "Carry both plates from the left drainer to the right one.", 2300, ["plate_0", "plate_1"], True
)

_CUBES = ["cube_0", "cube_1", "cube_2"]


def _scatter_cubes(rng: np.random.RandomState) -> Layout:
    cells = pick(rng, 4, len(_CUBES))
    rng.random_sample(9)  # upstream draws an offset of zero for each cell
    poses = {
        name: ((0.575, -0.225 + 0.15 * cell, 0.75) + scatter(rng, 0.05, 0.05), turned("Z", scatter(rng, 0, 0, 180)[2]))
        for name, cell in zip(_CUBES, cells, strict=True)
    }
    return Layout((0.18, 0, 0), positions={"pad": (1.56, 0, 0.7) + scatter(rng, 0.04, 0.08)}, poses=poses)


def _stacked(upper: str, lower: str) -> Goal:
    def is_above(top: Pose, bottom: Pose) -> jax.Array:
        offset = top[0] - bottom[0]
        return (offset[2] >= 0.03) & (jnp.linalg.norm(offset[:2]) <= 0.05)

    return of_poses(is_above, upper, lower) & touches(*sorted((upper, lower)))


STACK_BLOCKS = Task(
    "stack_blocks",
    "Build a tower of the three cubes on the green pad, round the far side of the tables.",
    props=(
        _TABLE,
        Prop("far_table", table, (1.4, 0, -0.25), math.pi / 2),
        Prop("pad", pad),
        *(Prop(c, cube) for c in _CUBES),
    ),
    layout=_scatter_cubes,
    goal=any_of(
        touches(lowest, "pad") & _stacked(middle, lowest) & _stacked(top, middle)
        for lowest, middle, top in itertools.permutations(_CUBES)
    ).named("tower on the pad")
    & (~any_of(map(held, _CUBES))).named("cubes let go"),
    failure=dropped(*_CUBES),
    time_limit=8750,
    max_contacts=90,
    torso_pitch=True,
    outside_view=((1.05, 0.1, 0.65), (1.05, -2.9, 2.1)),
)


def _stand_box(rng: np.random.RandomState) -> Layout:
    position = (0.7, -1.0, 0.6255) + scatter(rng, 0.03, 0.03)
    return Layout(poses={"box": (position, turned("YX", 90, rng.uniform(-180, 180)))})


def _is_over_the_worktop(box: Pose) -> jax.Array:
    (x, y, z), axes = box
    lowest_corner = z - (abs(axes[2]) * np.array(BOX_HALF)).sum()
    return (abs(x - 0.9015) <= 0.3) & (abs(y) <= 0.3) & (abs(lowest_corner - 0.709) <= 0.03)


PICK_BOX = Task(
    "pick_box",
    "Carry the 3 kg box from the low table to the worktop, squeezed between the hands.",
    props=(
        Prop("cabinet", partial(door_cabinet, "left"), (1.2, 0, -0.15), FACING_ROBOT),
        Prop("table", table, (0.9, -1.0, -0.45), FACING_ROBOT),
        Prop("box", cardboard_box),
    ),
    layout=_stand_box,
    goal=left_on("box", "cabinet/worktop") & of_poses(_is_over_the_worktop, "box").named("box over the worktop"),
    time_limit=4400,
    torso_pitch=True,
    outside_view=((0.5, -0.5, 0.65), (2.4, -2.4, 1.8)),
)
