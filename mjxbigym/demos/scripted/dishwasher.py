"""The demonstrator for closing the dishwasher.

The open door keeps the robot from standing in front, so it works from the side. Turned half towards the machine, it
walks both trays in, one with each hand. Then it squats, lifts the door by standing up, and walks that shut too.

The arms hold a few fixed poses, the legs do the work, and the robot never pauses. What comes next can then be told
from one observation, which a small network needs in order to learn it.
"""

import numpy as np

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import follow_lane, pointing, pose_hand, unsteadily, until, wait_for
from mjxbigym.sim.shapes import Vector
from mjxbigym.wbc.controller import STANDING_HEIGHT

_LANE = -0.59  # the y along which the robot walks, clear of the door's edge
_TURNED = 0.95  # the yaw at the trays
_PITCH, _LEAN = 0.6, 0.35  # the pitch asked of the controller, and what it gives
_PUSHING_HEIGHT = 0.66
_SQUATTING_HEIGHT = 0.45


def close_dishwasher(operator: Operator) -> Script:
    operator.grip.update(left=1, right=1)
    yield from _push_trays(operator)
    yield from _reach_under_door(operator)
    operator.height = STANDING_HEIGHT
    operator.pitch = 0
    yield from wait_for(lambda: _pelvis(operator)[2] >= 0.6)
    yield from unsteadily(operator, follow_lane(operator, _LANE - 0.03, 0, lambda _: 0.25))


def _push_trays(operator: Operator) -> Script:
    yield from until(
        operator,
        lambda: operator.stance()[1] > _LANE and operator.stance()[2] > _TURNED - 0.15,
        unsteadily(operator, follow_lane(operator, _LANE + 0.05, _TURNED, lambda x: 3 * (-0.22 - x))),
        _pose(operator, "left", _TURNED, (0.15, 0.46, -0.065), yaw=0.7, dip=0.5),
        _pose(operator, "right", _TURNED, (0.17, 0.48, 0.22), yaw=0.6, dip=0.1),
        _crouch_when_turned(operator),
    )
    yield from until(
        operator,
        lambda: max(operator.joint("dishwasher/middle_tray"), operator.joint("dishwasher/bottom_tray")) < 0.012,
        unsteadily(operator, follow_lane(operator, _LANE, _TURNED, lambda _: 0.3)),
    )


def _crouch_when_turned(operator: Operator) -> Script:
    """No sooner, because the robot is slow to turn in a crouch."""
    yield from wait_for(lambda: operator.stance()[2] >= _TURNED / 2)
    operator.height = _PUSHING_HEIGHT
    operator.pitch = _PITCH


def _reach_under_door(operator: Operator) -> Script:
    yield from until(
        operator,
        lambda: operator.stance()[0] < 0.22 and operator.stance()[2] < 0.2,
        unsteadily(operator, follow_lane(operator, _LANE - 0.04, 0, lambda x: 3 * (0.15 - x))),
        _pose(operator, "left", 0, (0.27, 0.22, -0.08), yaw=0.05, dip=0.3),
        _pose(operator, "right", 0, (0.25, -0.22, 0.1), yaw=0, dip=0.3),
    )
    operator.height = _SQUATTING_HEIGHT
    yield from wait_for(lambda: _pelvis(operator)[2] <= _SQUATTING_HEIGHT + 0.04)
    yield from _pose(operator, "left", 0, (0.16, 0.44, -0.09), yaw=1.2, dip=0.1, seconds=0.5)


def _pose(
    operator: Operator, side: str, heading: float, offset: Vector, yaw: float, dip: float, seconds: float = 0.8
) -> Script:
    """The pose that the hand has in the world's axes, from the torso, when the robot leans and faces `heading`."""
    to_torso = pointing(heading, _LEAN).T
    return pose_hand(
        operator, side, to_torso @ (offset + operator.vary(*[0.01] * 3)), to_torso @ pointing(yaw, dip), seconds
    )


def _pelvis(operator: Operator) -> np.ndarray:
    return operator.body("pelvis")[0]
