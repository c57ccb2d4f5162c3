"""Demonstrators for the saucepan and the frying pan."""

import numpy as np

from mjxbigym.demos.scripted.handling import (
    UP,
    carry,
    grasp,
    heading_of,
    move_held,
    position_held,
    raise_hands,
    release,
    shift_hand,
    stand_by,
    turn_onto,
)
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, track, until, wait, walk_to
from mjxbigym.wbc.controller import STANDING_HEIGHT

_DOOR = "cabinet/door"
_HINGE = np.array([0.632, -0.29, 0])


def saucepan_to_hob(operator: Operator) -> Script:
    yield from _open_door(operator)
    yield from together(
        stand_by(operator, "right", operator.body("saucepan")[0] - (0, 0.11, 0), ahead=0.47, aside=0.12),
        carry_hand(operator, "right", (0.22, -0.17, 0.1)),
    )
    operator.height = 0.46
    operator.pitch = 0.4
    yield from wait(1.5)
    orientation = pointing(heading_of(operator.body("saucepan")[1][:, 1]) + np.pi, 0.1, np.pi / 2)
    handle = operator.point("saucepan", (-0.095, 0, 0.054)) - 0.015 * orientation[:, 0]
    yield from grasp(operator, "right", handle, orientation, gap=0.05, run_up=0.1)
    yield from shift_hand(operator, "right", 0.04 * UP)
    yield from shift_hand(operator, "right", (-0.12, 0, 0))
    operator.height, operator.pitch = 0.68, 0  # in a deeper crouch, it cannot walk backwards
    yield from together(shift_hand(operator, "right", (-0.03, 0, 0.17), speed=0.16), wait(1.1))
    carry(operator, "right")
    yield from walk_to(operator, (0.1, operator.stance()[1] + 0.05), speed=0.35)
    operator.height = STANDING_HEIGHT
    yield from wait(0.3)
    yield from shift_hand(operator, "right", (0.04, -0.06, 0.94 - operator.body("saucepan")[0][2]))
    carry(operator, "right")
    seat = np.array([0.76, 0.1, 0.87]) + operator.vary(0.01, 0.02, 0)
    yield from stand_by(operator, "right", seat - (0, 0.1, 0), ahead=0.4, aside=0.2)
    yield from position_held(
        operator, "right", "saucepan", seat + 0.02 * UP, turn_onto(operator.body("saucepan")[1][:, 2], UP)
    )
    yield from move_held(operator, "right", "saucepan", seat, speed=0.1)
    yield from release(operator, "right", 0.05)


def _open_door(operator: Operator) -> Script:
    """Pull it by the handle, walking backwards, and go round its edge. The robot's hip then moves it the rest."""

    def by_door(opening: float, radius: float, outside: float, height: float) -> np.ndarray:
        return _HINGE + pointing(opening) @ (-outside, radius, height)

    yield from together(walk_to(operator, (0.2, 0.47)), carry_hand(operator, "left", (0.2, 0.22, 0.18)))
    operator.height = 0.62
    yield from wait(0.4)
    yield from grasp(operator, "right", by_door(0, 0.56, 0.043, 0.685), pointing(dip=0.3), gap=0.04)

    operator.height = 0.72

    def as_far_as_there_is_room() -> np.ndarray:
        return by_door(np.interp(operator.stance()[0], (-0.15, 0.22), (1.05, 0.1)), 0.56, 0.043, 0.685)

    yield from until(
        operator,
        lambda: operator.joint(_DOOR) > 0.95,
        track(operator, "right", as_far_as_there_is_room, pointing(0.2, 0.3), speed=0.3),
        walk_to(operator, (-0.25, 0.2), speed=0.35),
    )
    yield from release(operator, "right", 0.06, retreat=0.04)
    operator.height = STANDING_HEIGHT
    yield from together(walk_to(operator, (-0.18, 0.4)), carry_hand(operator, "right", (0.22, -0.17, 0.2)))
    yield from walk_to(operator, (0.25, 0.36))


def tip_sandwich(operator: Operator) -> Script:
    """Carry the pan by the neck of its handle, and turn it over above the board."""
    yield from raise_hands(operator, 0.3)
    along = heading_of(operator.body("pan")[1][:, 0])
    neck = operator.point("pan", (-0.16, 0, 0.04))
    yield from stand_by(operator, "left", neck, ahead=0.37, aside=0, yaw=-0.4)
    orientation = pointing(along, 0.5)
    yield from move_hand(operator, "left", neck + 0.12 * UP - 0.04 * orientation[:, 0], orientation)
    yield from grasp(operator, "left", neck - 0.005 * orientation[:, 0], orientation, gap=0.07, run_up=0.03)
    yield from shift_hand(operator, "left", 0.12 * UP, speed=0.12)
    carry(operator, "left")
    middle = operator.point("board", (0, 0, 0.03))
    yield from stand_by(operator, "left", middle + (0, 0.16, 0), ahead=0.44, aside=0, yaw=-0.4)
    yield from move_held(operator, "left", "pan", middle + (-0.05, 0, 0.13))
    for _ in range(5):
        facing = pointing(heading_of(operator.body("pan")[1][:, 0]))
        roll = facing @ pointing(roll=-0.55) @ facing.T
        yield from move_held(operator, "left", "pan", middle + (-0.06, -0.02, 0.15), roll)
    yield from wait(0.4)
    yield from shift_hand(operator, "left", (-0.04, -0.04, 0.14), speed=0.15)  # or the sandwich would lean on the pan
