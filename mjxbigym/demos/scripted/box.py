"""The demonstrator for the box, which is squeezed between the two open grippers."""

import numpy as np

from mjxbigym.demos.scripted.handling import OUTWARDS, UP, carry, shift_hand
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, until, wait, walk_to
from mjxbigym.sim.joints import SIDES
from mjxbigym.sim.props.tabletop import BOX_HALF
from mjxbigym.sim.shapes import Vector
from mjxbigym.wbc.controller import STANDING_HEIGHT

# The palms hold it, this far behind the pinch points. On the finger tips, the wrists would buckle.
_PALM = 0.04
_SQUEEZE = 0.055  # m; how far inside the box each hand is aimed
_WORKTOP = 0.709


def pick_box(operator: Operator) -> Script:
    centre, axes = operator.body("box")
    # Of the two pairs of upright faces, the farther apart give the firmer hold, if the robot can get square to them.
    pair = 1 if abs(axes[1, 1]) > 0.62 else 2
    leftward = axes[:, pair] * np.sign(axes[1, pair])
    askew = float(np.arctan2(-leftward[0], leftward[1]))
    yaw = 0.6 * askew

    def hands(distance: float, speed: float) -> Script:
        for_each = []
        for side in SIDES:
            place = centre + 0.06 * UP + _PALM * pointing(askew, 0.45)[:, 0] + OUTWARDS[side] * distance * leftward
            orientation = pointing(askew, 0.45) @ pointing(-OUTWARDS[side] * 0.35, 0, OUTWARDS[side] * np.pi / 2)
            for_each.append(move_hand(operator, side, place, orientation, speed))
        yield from together(*for_each)

    operator.grip.update(left=0, right=0)
    stance = centre[:2] - 0.32 * pointing(yaw)[:2, 0] + operator.vary(0.01, 0.01)
    stance[0] = min(stance[0], 0.37)  # any nearer, and a knee meets the table
    yield from together(
        walk_to(operator, stance - (0.12, 0), yaw),
        *(carry_hand(operator, side, (0.22, OUTWARDS[side] * 0.25, 0.1)) for side in SIDES),
    )
    yield from walk_to(operator, stance, yaw)
    operator.height = 0.66
    operator.pitch = 0.1
    yield from hands(BOX_HALF[pair] + 0.09, speed=0.18)
    yield from hands(BOX_HALF[pair] - _SQUEEZE, speed=0.15)
    yield from wait(0.2)
    for side in SIDES:
        carry(operator, side)
    operator.height = STANDING_HEIGHT
    operator.pitch = -0.1
    yield from wait(0.5)
    yield from _shift_both(operator, 0.04 * UP)
    # The controller cannot walk backwards with the load at arm's length.
    x, y, heading = operator.stance()
    hugged = (x, y, _WORKTOP + 0.18) + 0.27 * pointing(heading)[:, 0]
    yield from _shift_both(operator, hugged - operator.body("box")[0], speed=0.25)
    yield from _shift_both(operator, (hugged - operator.body("box")[0]) * UP)
    yield from until(operator, lambda: operator.body("box")[0][1] > -0.2, walk_to(operator, (0.28, 0.2)))
    yield from until(operator, lambda: operator.stance()[0] > 0.39, walk_to(operator, (0.5, 0.05)))
    for _ in range(2):  # reaching out makes the robot step back
        yield from _shift_both(operator, (0.75 - operator.body("box")[0][0], 0, 0))
    yield from _shift_both(operator, (0, 0, _WORKTOP + 0.115 - operator.body("box")[0][2]))
    across = operator.pinch("left")[0] - operator.pinch("right")[0]
    yield from together(
        *(shift_hand(operator, side, OUTWARDS[side] * 0.15 * across / np.linalg.norm(across)) for side in SIDES)
    )
    yield from _shift_both(operator, (-0.05, 0, 0.14), speed=0.25)


def _shift_both(operator: Operator, offset: Vector, speed: float = 0.12) -> Script:
    yield from together(*(shift_hand(operator, side, offset, speed) for side in SIDES))
    for side in SIDES:
        carry(operator, side)
