"""The demonstrator for closing the dishwasher.

The open door keeps the robot from standing in front, so it works from the side with its left hand, turned half towards
the machine: it walks each tray in, then squats, and lifts the door from below as it stands up.
"""

import numpy as np

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, track, until, wait, walk_to
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.wbc.controller import STANDING_HEIGHT

_IN = np.array([1.0, 0, 0])  # the way the trays close
_HINGE = np.array([0, -0.57, 0.245])  # in the machine's frame
_READY = (0.2, 0.2, 0.1)  # where the left hand waits, from the pelvis


def close_dishwasher(operator: Operator) -> Script:
    lane, yaw = (-0.57, 0.6) + operator.vary(0.015, 0.08)
    operator.grip["left"] = 1
    yield from _push_tray(
        operator, "dishwasher/middle_tray", np.array([0.17, -0.532, 0.64]), lane, yaw, STANDING_HEIGHT, 0
    )
    yield from _push_tray(operator, "dishwasher/bottom_tray", np.array([0.15, -0.583, 0.4]), lane, yaw, 0.69, 0.45)
    yield from _lift_door(operator, lane)


def _push_tray(
    operator: Operator, tray: str, front: np.ndarray, lane: float, yaw: float, height: float, pitch: float
) -> Script:
    """Push on `front`, a point on the tray's front wall, while walking along y = `lane`."""
    orientation = pointing(yaw=0.75, dip=0.2 + pitch)
    start = operator.point(tray, front + operator.vary(0.015, 0, 0.008)) - 0.037 * orientation[:, 0]
    end = start + _IN * (operator.joint(tray) + 0.012)
    yield from together(walk_to(operator, (start[0] - 0.2, lane), yaw), carry_hand(operator, "left", _READY))
    operator.height, operator.pitch = height, pitch
    yield from move_hand(operator, "left", start - 0.07 * _IN + (0, -0.1, 0.03), orientation)
    yield from move_hand(operator, "left", start - 0.04 * _IN, orientation)

    def within_reach() -> np.ndarray:
        return np.r_[min(end[0], operator.stance()[0] + 0.27), end[1:]]

    yield from until(
        operator,
        lambda: operator.joint(tray) < 0.002,
        track(operator, "left", within_reach, orientation, speed=0.25),
        walk_to(operator, (end[0] - 0.2, lane), yaw, speed=0.25),
    )
    yield from move_hand(operator, "left", end + (-0.14, -0.12, 0.03), orientation)
    del operator.aims["left"]


def _lift_door(operator: Operator, lane: float) -> Script:
    hinge = operator.point("dishwasher/housing", _HINGE)
    radius = 0.36 + operator.vary(0.02)[0]

    def under_door(opening: float, inset: float) -> np.ndarray:
        """Just outside the door's outer face when it is at this angle, `inset` from its near edge."""
        along, outwards = (
            np.array([-np.sin(opening), 0, np.cos(opening)]),
            np.array([-np.cos(opening), 0, -np.sin(opening)]),
        )
        return hinge + radius * along + (0.075 + 0.025 * opening) * outwards + (0, inset - 0.296, 0)

    def hand_at(opening: float) -> np.ndarray:
        return pointing(yaw=0.6 + 0.4 * opening, dip=0.1 * opening)

    # Facing straight ahead keeps the left knee out of the hand's way.
    opening = operator.joint("dishwasher/door")
    operator.height, operator.pitch = STANDING_HEIGHT, 0
    yield from together(
        walk_to(operator, (hinge[0] - 0.42, lane - 0.03)), carry_hand(operator, "left", (0.2, 0.24, 0.1))
    )
    yield from wait(0.3)
    operator.height, operator.pitch = 0.44, 0.5
    yield from wait(1.2)
    yield from move_hand(operator, "left", under_door(opening, -0.04), hand_at(opening))
    yield from move_hand(operator, "left", under_door(opening, 0.06), hand_at(opening), speed=0.2)
    for angle in np.linspace(opening, -0.05, round(3 * CONTROL_HZ / operator.pace)):
        operator.aims["left"] = under_door(angle, 0.06), hand_at(angle)
        operator.height = np.interp(angle, (0.3, 1.3), (0.7, 0.44))
        yield
    # A squat can leave the robot too far back to finish the push.
    yield from until(
        operator, lambda: operator.joint("dishwasher/door") < 0.02, walk_to(operator, (hinge[0] - 0.35, lane))
    )
