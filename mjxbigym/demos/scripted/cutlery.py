"""Demonstrators for cutlery, which is pinched where it stands out of its mug."""

from functools import partial

import numpy as np

from mjxbigym.demos.scripted.handling import (
    UP,
    carry,
    grasp,
    heading_of,
    home_in,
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
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, wait
from mjxbigym.wbc.controller import STANDING_HEIGHT

_HEADS = {"knife": (-0.003, 0.085, 0), "fork": (0, 0.082, 0.014), "spoon": (0, 0.075, 0.0045)}  # where each is pinched


def load_cutlery(operator: Operator) -> Script:
    """The knife stands taller, so it goes first. Each is dropped, handle down, into a compartment of its own."""
    yield from raise_hands(operator, 0.3)
    for item, along in (("knife", -0.329), ("fork", -0.406)):
        yield from until_lifted(operator, "left", item, partial(_fetch, operator, item))
        carry(operator, "left")
        mouth = operator.point("dishwasher/basket", (0.203, along, 0.42))
        yield from stand_by(operator, "left", mouth, ahead=0.3, aside=0.2, yaw=0.7)
        operator.height = 0.52
        operator.pitch = 0.3
        upright = turn_onto(operator.body(item)[1][:, 1], UP)
        yield from move_held(operator, "left", item, mouth + 0.2 * UP, upright)
        yield from position_held(operator, "left", item, mouth + 0.13 * UP, turn_onto(operator.body(item)[1][:, 1], UP))
        yield from shift_hand(operator, "left", -0.06 * UP, speed=0.15)
        yield from release(operator, "left", 0.05)
        operator.height = STANDING_HEIGHT
        operator.pitch = 0
        yield from together(carry_hand(operator, "left", (0.24, 0.2, 0.3)), wait(1.1))


def flip_spoon(operator: Operator) -> Script:
    """Draw it out by the bowl, roll the hand over, and drop it back bowl first."""
    yield from raise_hands(operator, 0.25)
    yield from stand_by(operator, "left", operator.body("mug")[0], ahead=0.4, aside=0.1)
    yield from _take(operator, "left", "spoon", dip=0)
    position, start = operator.aims["left"]
    roll = np.arctan2(start[2, 1], start[2, 2])
    for share in (1 / 3, 2 / 3, 1):
        yield from move_hand(
            operator, "left", position, pointing(heading_of(start[:, 0]), 0, roll + share * (3.05 - roll))
        )
    mouth = operator.point("mug", (0, 0, 0.13))
    yield from shift_hand(operator, "left", mouth - operator.point("spoon", (0, 0.075, 0)))
    yield from home_in(operator, "left", lambda: mouth - operator.point("spoon", (0, 0.075, 0)))
    yield from release(operator, "left", 0.06)


def _fetch(operator: Operator, item: str) -> Script:
    yield from stand_by(operator, "left", operator.body("mug")[0], ahead=0.44, aside=0.08)
    if operator.body(item)[1][0, 1] < -0.3:  # it leans towards the hand, so closed fingers first push it back
        beyond = operator.point(item, _HEADS[item]) + (0.05, 0, -0.005)
        yield from grasp(operator, "left", beyond, pointing(), gap=0, run_up=0.12)
        yield from shift_hand(operator, "left", (-0.08, 0, 0.03))
    yield from _take(operator, "left", item, dip=0.2)


def _take(operator: Operator, side: str, item: str, dip: float) -> Script:
    """Grasp the piece with the fingers' width along its length."""
    length = operator.body(item)[1][:, 1]
    ahead = pointing(dip=dip + operator.vary(0.04)[0])[:, 0]
    across = np.cross(length, ahead) / np.linalg.norm(np.cross(length, ahead))
    orientation = np.stack([ahead, across, np.cross(ahead, across)], axis=1)
    yield from grasp(operator, side, operator.point(item, _HEADS[item]) - 0.018 * ahead, orientation, gap=0.05)
    yield from shift_hand(operator, side, 0.06 * length + 0.06 * UP, speed=0.15)
