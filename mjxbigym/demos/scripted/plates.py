"""Demonstrators for plates, which are pinched by the rim nearest the robot and stay upright."""

from collections.abc import Sequence

import numpy as np

from mjxbigym.demos.scripted.handling import (
    UP,
    carry,
    grasp,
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
from mjxbigym.demos.scripted.skills import carry_hand, pointing, together, wait
from mjxbigym.sim.props.dishwasher import TINES
from mjxbigym.sim.props.tabletop import DRAINER_SLOTS
from mjxbigym.wbc.controller import STANDING_HEIGHT

_PINCH_RADIUS, _GAP = 0.092, 0.036  # the finger tips then pass between the plate and its neighbour


def move_plates(operator: Operator, plates: Sequence[str]) -> Script:
    """Move the plates with the left hand. The nearer plate goes first, to the farther slot."""
    order = sorted(plates, key=lambda plate: operator.body(plate)[0][1])
    yield from raise_hands(operator, 0.17)
    for plate, slot in zip(order, (3, 0)[-len(order) :], strict=True):
        yield from _fetch(operator, plate, dip=0.4)
        above = operator.point("target_drainer", DRAINER_SLOTS[slot] + (0, 0.009, 0))
        yield from stand_by(operator, "left", above, ahead=0.46)
        upright = turn_onto(operator.body(plate)[1][:, 2], (0, -1, 0))
        yield from position_held(operator, "left", plate, above + 0.06 * UP, upright)
        yield from move_held(operator, "left", plate, above - 0.025 * UP, speed=0.12)
        # Left to tip the other way, it would lean too far.
        leaning = turn_onto(operator.body(plate)[1][:, 2], (0, -1, 0.14))
        yield from move_held(operator, "left", plate, above + (0, 0.012, -0.032), leaning)
        yield from release(operator, "left", _GAP, retreat=0.08)
        yield from carry_hand(operator, "left", (0.23, 0.24, 0.2))


def load_plates(operator: Operator) -> Script:
    """The robot squats beside the open door, and lowers each plate into the tray with its left hand."""
    order = sorted(("plate_0", "plate_1"), key=lambda plate: -operator.body(plate)[0][1])
    yield from raise_hands(operator, 0.3)
    for plate, cradle in zip(order, (-0.17, -0.426), strict=True):
        yield from _fetch(operator, plate, dip=0.1)
        seat = operator.point("dishwasher/bottom_tray", (TINES[-2:].mean(), cradle, 0.42))
        yield from stand_by(operator, "left", seat, ahead=0.34 if seat[0] > 0.2 else 0.27, aside=0.4, yaw=0.15)
        yield from move_held(operator, "left", plate, (min(seat[0], 0.22), seat[1], 0.95))  # clear of the worktop
        upright = turn_onto(operator.body(plate)[1][:, 2], (0, 1, 0))
        operator.height = 0.46
        operator.pitch = 0.5
        yield from move_held(
            operator, "left", plate, np.r_[min(seat[0], 0.24), seat[1], 0.62], upright @ pointing(dip=0.8), speed=0.25
        )
        yield from _lower_between_tines(operator, plate, seat)
        yield from release(operator, "left", 0.04)
        operator.height = STANDING_HEIGHT
        operator.pitch = 0
        yield from shift_hand(operator, "left", 0.2 * UP)
        yield from together(carry_hand(operator, "left", (0.24, 0.22, 0.3)), wait(1))


def _lower_between_tines(operator: Operator, plate: str, seat: np.ndarray) -> Script:
    """First the rim goes down the middle of the gap. The plate is dished, so it then moves over to admit the rest."""

    def upright() -> np.ndarray:
        return turn_onto(operator.body(plate)[1][:, 2], (0, 1, 0))

    for sideways, height in ((-0.017, 0.08), (-0.013, 0.055), (-0.011, 0.025)):
        yield from position_held(operator, "left", plate, seat + (0, sideways, height), upright())
    yield from move_held(operator, "left", plate, seat + (0, -0.011, 0), upright(), speed=0.1)
    # Left to tip the other way, it would lean too far.
    leaning = turn_onto(operator.body(plate)[1][:, 2], (0, 1, 0.14))
    yield from move_held(operator, "left", plate, seat + (0, -0.02, -0.005), leaning)


def _fetch(operator: Operator, plate: str, dip: float) -> Script:
    """Lift it clear of the drainer's pegs, trying again if the fingers miss."""

    def attempt() -> Script:
        yield from stand_by(operator, "left", operator.body(plate)[0], ahead=0.47, aside=0.13)
        yield from _pinch_rim(operator, plate, dip)
        yield from shift_hand(operator, "left", 0.11 * UP, speed=0.15)

    yield from until_lifted(operator, "left", plate, attempt, rise=0.05)
    carry(operator, "left")


def _pinch_rim(operator: Operator, plate: str, dip: float) -> Script:
    """The fingers lie along the slope of the rim."""
    centre, axes = operator.body(plate)
    normal = axes[:, 2]
    inwards = pointing(dip=dip + operator.vary(0.05)[0])[:, 0]
    inwards = inwards - (inwards @ normal) * normal
    along = np.cos(0.2) * inwards - np.sin(0.2) * normal
    across = np.sign(normal[1]) * (np.cos(0.2) * normal + np.sin(0.2) * inwards)
    orientation = np.stack([along, across, np.cross(along, across)], axis=1)
    yield from grasp(
        operator, "left", centre - _PINCH_RADIUS * inwards + 0.0125 * normal, orientation, _GAP, run_up=0.09
    )
