"""Demonstrators for the wall cupboard, whose doors weigh next to nothing and stay where they are left."""

import numpy as np

from mjxbigym.demos.scripted.handling import OUTWARDS, carry, grasp, raise_hands, release, shift_hand
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, walk_to
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.sim.joints import SIDES

_DOORS = {"left": "wall_cabinet/door_right", "right": "wall_cabinet/door_left"}  # upstream names them from inside


def open_cupboard(operator: Operator) -> Script:
    yield from raise_hands(operator, 0.3)
    for side in SIDES:
        yield from open_wall_door(operator, side)
        carry(operator, side)


def open_wall_door(operator: Operator, side: str) -> Script:
    while operator.joint(_DOORS[side]) < 1.43:
        if operator.joint(_DOORS[side]) < 0.3:
            yield from _pull_ajar(operator, side)
        yield from _push_wide(operator, side)


def _pull_ajar(operator: Operator, side: str) -> Script:
    opening = operator.joint(_DOORS[side])
    yield from walk_to(operator, (0.26, 0) + operator.vary(0.01, 0.01))
    yield from grasp(operator, side, _by_door(side, opening, 0.26, 0.049, 1.225), pointing(dip=-0.3), gap=0.055)
    pull = _swing(operator, side, opening, 0.7, 0.26, 0.049, 1.225, yaw=(0, -0.4), seconds=1.1)
    yield from together(pull, walk_to(operator, (0.13, 0)))  # any nearer, and the arm has no room
    yield from release(operator, side, 0.04, retreat=0.05)
    operator.grip[side] = 1
    yield from shift_hand(operator, side, (0, 0, -0.15), speed=0.35)


def _push_wide(operator: Operator, side: str) -> Script:
    """Reach under the door, and sweep it round from inside."""
    out = OUTWARDS[side]
    ajar = operator.joint(_DOORS[side])
    for height in (1.07, 1.165):
        yield from move_hand(operator, side, _by_door(side, ajar, 0.23, -0.06, height), pointing(out * 0.2, -0.6))
    yield from _swing(operator, side, ajar, 1.6, 0.21, -0.03, 1.165, yaw=(0.2, 0.3), seconds=1)
    yield from shift_hand(operator, side, (0, -out * 0.04, -0.12), speed=0.35)


def close_cupboard(operator: Operator) -> Script:
    """Each hand reaches round the outside of a door and sweeps it shut."""
    height, radius = (1.17, 0.19) + operator.vary(0.008, 0.01)

    def sweep(side: str) -> Script:
        yield from move_hand(operator, side, _by_door(side, 1.57, radius + 0.05, 0.08, height), pointing(dip=-0.4))
        yield from _swing(operator, side, 1.57, -0.03, radius, 0.038, height, yaw=(0, -0.2), seconds=2.2)

    operator.grip.update(left=1, right=1)
    yield from together(
        walk_to(operator, (0.1, 0)),
        *(carry_hand(operator, side, (0.2, OUTWARDS[side] * 0.36, 0.38), -0.4) for side in SIDES),
    )
    yield from together(walk_to(operator, (0.24, 0) + operator.vary(0.01, 0.01), speed=0.15), *map(sweep, SIDES))


def _swing(
    operator: Operator,
    side: str,
    start: float,
    end: float,
    radius: float,
    outside: float,
    height: float,
    yaw: tuple[float, float],
    seconds: float = 1.2,
) -> Script:
    """Move the hand with the door from one opening to another. `yaw` is the hand's at each, outwards."""
    (first, turned) = operator.aims[side]
    steps = round(seconds * CONTROL_HZ / operator.pace)
    lag = first - _by_door(side, start, radius, outside, height)
    for share in np.linspace(0, 1, steps):
        place = _by_door(side, start + share * (end - start), radius, outside, height) + lag * max(1 - 3 * share, 0)
        dip = -np.arcsin(turned[2, 0])
        operator.aims[side] = place, pointing(OUTWARDS[side] * np.interp(share, (0, 1), yaw), dip)
        yield


def _by_door(side: str, opening: float, radius: float, outside: float, height: float) -> np.ndarray:
    """A point `radius` along the door from its hinge, and `outside` its plane, when it is this far open."""
    x = 0.664 - radius * np.sin(opening) - outside * np.cos(opening)
    y = 0.292 - radius * np.cos(opening) + outside * np.sin(opening)
    return np.array([x, OUTWARDS[side] * y, height])
