"""The demonstrator for the tower. It carries a cube in each hand round the tables, and goes back for the third."""

import numpy as np

from mjxbigym.demos.scripted.handling import (
    OUTWARDS,
    UP,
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
from mjxbigym.demos.scripted.skills import carry_hand, march, pointing
from mjxbigym.wbc.controller import STANDING_HEIGHT

_GAP = 0.085
_EDGE = 0.05
_DIP = 0.8
_ROUND_THE_TABLES = [(0.08, 0.55), (0.35, 0.98), (1.75, 0.98), (2.03, 0.55)]


def stack_blocks(operator: Operator) -> Script:
    right, last, left = sorted(("cube_0", "cube_1", "cube_2"), key=lambda cube: operator.body(cube)[0][1])
    yield from raise_hands(operator, 0.15)
    yield from _take(operator, "right", right)
    yield from _take(operator, "left", left)
    yield from march(operator, _ROUND_THE_TABLES)
    yield from _put(operator, "right", right, operator.body("pad")[0] + 0.026 * UP)
    yield from _put(operator, "left", left, operator.body(right)[0] + _EDGE * UP)
    yield from march(operator, _ROUND_THE_TABLES[::-1])
    yield from _take(operator, "left", last)
    yield from march(operator, _ROUND_THE_TABLES)
    yield from _put(operator, "left", last, operator.body(left)[0] + _EDGE * UP)


def _take(operator: Operator, side: str, cube: str) -> Script:
    yield from stand_by(operator, side, operator.body(cube)[0], ahead=0.33)
    operator.height = 0.68
    centre, axes = operator.body(cube)
    square = (heading_of(axes[:, 0]) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    orientation = pointing(square, _DIP)
    yield from grasp(operator, side, centre + 0.004 * UP - 0.014 * orientation[:, 0], orientation, _GAP)
    operator.height = STANDING_HEIGHT
    yield from shift_hand(operator, side, 0.1 * UP)
    yield from _tuck(operator, side)


def _put(operator: Operator, side: str, cube: str, place: np.ndarray) -> Script:
    yield from stand_by(operator, side, place, ahead=0.32, aside=0.1, yaw=np.pi)
    operator.height = 0.7
    yield from position_held(operator, side, cube, place + 0.025 * UP, turn_onto(operator.body(cube)[1][:, 2], UP))
    yield from move_held(operator, side, cube, place, turn_onto(operator.body(cube)[1][:, 2], UP), speed=0.08)
    yield from release(operator, side, _GAP)
    operator.height = STANDING_HEIGHT
    yield from _tuck(operator, side)


def _tuck(operator: Operator, side: str) -> Script:
    yield from carry_hand(operator, side, (0.24, OUTWARDS[side] * 0.2, 0.17), dip=_DIP)
