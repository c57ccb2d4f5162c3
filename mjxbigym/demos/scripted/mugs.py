"""Demonstrators for mugs, which are too wide for the grippers and are taken by the handle."""

from functools import partial

import numpy as np

from mjxbigym.demos.scripted.doors import open_wall_door
from mjxbigym.demos.scripted.handling import (
    OUTWARDS,
    UP,
    carry,
    come_to_rest,
    grasp,
    heading_of,
    move_held,
    position_held,
    raise_hands,
    release,
    shift_hand,
    stand_by,
    turn_onto,
    until_lifted,
)
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, unwind, walk_to
from mjxbigym.wbc.controller import STANDING_HEIGHT

_GRIP = (0.089, 0, 0.052)  # where the pinch point goes; the finger tips then stop just short of the wall
_GAP = 0.045
_WORKTOP, _SHELF = 0.859, 1.154  # their heights


def load_cups(operator: Operator) -> Script:
    yield from raise_hands(operator, 0.22)
    for mug, x in (("mug_1", 0.13), ("mug_0", 0.28)):
        yield from stand_by(operator, "left", operator.body(mug)[0], ahead=0.44, aside=0.12)
        yield from _take(operator, "left", mug, dip=0.4)
        yield from shift_hand(operator, "left", (-0.04, 0, 0.04))
        carry(operator, "left")
        seat = np.array([x, -0.15, 0.72])
        yield from stand_by(operator, "left", seat, ahead=0.4, aside=0.17, yaw=0.85)
        yield from move_held(operator, "left", mug, seat + 0.17 * UP)
        operator.height = 0.68
        yield from move_held(operator, "left", mug, seat + 0.02 * UP, _tipping(operator, "left", 0.4))
        yield from release(operator, "left", _GAP)
        operator.height = STANDING_HEIGHT
        yield from shift_hand(operator, "left", 0.1 * UP)
        yield from carry_hand(operator, "left", (0.24, 0.2, 0.24))


def flip_cup(operator: Operator) -> Script:
    """A half turn of the forearm, helped by raising the elbow."""
    side = "left" if operator.body("mug")[1][1, 0] > 0 else "right"
    yield from raise_hands(operator, 0.2)
    yield from stand_by(operator, side, operator.body("mug")[0], ahead=0.46)
    yield from _take(operator, side, "mug", dip=0.15)
    spot = operator.body("mug")[0] * (1, 1, 0) + (0, 0, _WORKTOP)
    yield from shift_hand(operator, side, 0.07 * UP)
    position, start = operator.aims[side]
    for roll in (0.5, 1):
        turned = pointing(heading_of(start[:, 0]), 0.15 - 0.3 * roll, roll * np.pi * (1 if side == "left" else -1))
        yield from move_hand(operator, side, position, turned)
    yield from position_held(operator, side, "mug", spot + 0.02 * UP, turn_onto(operator.body("mug")[1][:, 2], UP))
    yield from move_held(operator, side, "mug", spot, turn_onto(operator.body("mug")[1][:, 2], UP), speed=0.1)
    yield from release(operator, side, _GAP)


def put_cups(operator: Operator) -> Script:
    """One open door leaves room for both."""
    yield from raise_hands(operator, 0.3)
    yield from open_wall_door(operator, "left")
    yield from together(*(carry_hand(operator, side, (0.23, OUTWARDS[side] * 0.21, 0.2)) for side in OUTWARDS))
    ready = operator.arms.angles("left")
    for mug, y in zip(sorted(("mug_0", "mug_1"), key=lambda mug: -operator.body(mug)[0][1]), (0.19, 0.07), strict=True):
        yield from until_lifted(operator, "left", mug, partial(_fetch, operator, mug))
        carry(operator, "left")
        # From any nearer or lower, the forearm would be so steep that the wrist could not keep the mug level.
        yield from walk_to(operator, (0.04, y - 0.13))
        operator.height = 0.79
        ahead = pointing(-heading_of(-operator.body(mug)[1][:, 0]))
        yield from move_held(operator, "left", mug, (0.57, y, _SHELF + 0.03), ahead)
        yield from together(
            walk_to(operator, (0.21, y - 0.13)), move_held(operator, "left", mug, (0.75, y, _SHELF + 0.025), speed=0.12)
        )
        yield from come_to_rest(operator)
        upright = turn_onto(operator.body(mug)[1][:, 2], UP)
        yield from move_held(operator, "left", mug, (0.75, y, _SHELF), upright, speed=0.1)
        yield from release(operator, "left", 0.075, retreat=0.1)  # wide, or a finger may hook the handle
        operator.height = STANDING_HEIGHT
        yield from carry_hand(operator, "left", (0.23, 0.21, 0.2))
        yield from unwind(operator, "left", ready)


def _fetch(operator: Operator, mug: str) -> Script:
    yield from stand_by(operator, "left", operator.body(mug)[0], ahead=0.46, aside=0.12)
    yield from _take(operator, "left", mug, dip=0.1)
    yield from shift_hand(operator, "left", (-0.05, 0, 0.04))


def _take(operator: Operator, side: str, mug: str, dip: float) -> Script:
    orientation = pointing(heading_of(-operator.body(mug)[1][:, 0]), dip + operator.vary(0.04)[0])
    yield from grasp(operator, side, operator.point(mug, _GRIP), orientation, _GAP)


def _tipping(operator: Operator, side: str, angle: float) -> np.ndarray:
    """The rotation that points this hand further down."""
    facing = pointing(heading_of(operator.pinch(side)[1][:, 0]))
    return facing @ pointing(dip=angle) @ facing.T
