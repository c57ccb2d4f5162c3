"""Tasks at the dishwasher."""

from mjxbigym.sim.props.dishwasher import BOTTOM_TRAY_TRAVEL, MIDDLE_TRAY_TRAVEL, dishwasher, plinth
from mjxbigym.sim.props.moving_parts import QUARTER_TURN
from mjxbigym.sim.scene import FACING_ROBOT, Prop
from mjxbigym.tasks.goals import openings_near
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
