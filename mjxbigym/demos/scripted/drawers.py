"""Demonstrators for the top drawer."""

import math

import numpy as np

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import carry_hand, move_hand, pointing, together, track, until, wait, walk_to
from mjxbigym.sim.props.cabinets import DRAWER_TRAVEL

_DRAWER = "drawers/top_drawer"
_HANDLE = np.array([0, -0.588, 0.7263])  # the middle of the bar, in the drawer's frame
_OUT = np.array([-1.0, 0, 0])  # the way the drawer opens


def close_top_drawer(operator: Operator) -> Script:
    """The hands start above the open drawer. Draw them back over its front, then walk it shut with both."""
    spread, rise = (0.19, 0.02) + operator.vary(0.02, 0.015)
    handle = operator.point(_DRAWER, _HANDLE)
    shut = handle - _OUT * operator.joint(_DRAWER)

    def push(side: str, leftward: float) -> Script:
        over, level = np.array([0, leftward, 0.14]), np.array([0, leftward, rise])
        yield from move_hand(operator, side, handle + 0.05 * _OUT + over, pointing(dip=0.35), speed=0.35)
        yield from move_hand(operator, side, handle + 0.05 * _OUT + level, pointing(dip=0.6))
        yield from move_hand(operator, side, shut + level, pointing(dip=0.4), speed=0.2)

    def follow() -> Script:
        yield from wait(1.1 / operator.pace)
        yield from walk_to(operator, (shut + 0.35 * _OUT)[:2] + operator.vary(0.015, 0.015), speed=0.2)

    yield from until(
        operator, lambda: operator.joint(_DRAWER) < 0.005, push("left", spread), push("right", -spread), follow()
    )


def open_top_drawer(operator: Operator) -> Script:
    """Pinch the handle from above and below with the right hand, and walk backwards."""
    grasp = pointing(dip=0.3 + operator.vary(0.05)[0], roll=math.pi / 2)
    along = np.r_[operator.vary(0.01), 0, 0]

    def short_of_handle(distance: float) -> np.ndarray:
        return operator.point(_DRAWER, _HANDLE + along) - distance * grasp[:, 0]

    leftward = 0.14 + operator.vary(0.02)[0]
    operator.grip["right"] = 0.4
    yield from together(
        walk_to(operator, (short_of_handle(0.4)[0], leftward)),
        carry_hand(operator, "left", (0.2, 0.24, 0.17), dip=-0.2),  # clear of the worktop and of the opening drawer
        move_hand(operator, "right", short_of_handle(0.1), grasp, speed=0.15),
    )
    yield from wait(0.3)
    # The finger tips reach 37 mm past the pinch point, and the drawer's front is 22 mm behind the bar.
    yield from move_hand(operator, "right", lambda: short_of_handle(0.024), grasp, speed=0.12)
    operator.grip["right"] = 1
    yield from wait(0.4)
    end = short_of_handle(0.024) + _OUT * (DRAWER_TRAVEL - operator.joint(_DRAWER))

    def clear_of_the_body() -> np.ndarray:
        return np.r_[max(end[0], operator.stance()[0] + 0.29), end[1:]]

    yield from until(
        operator,
        lambda: operator.joint(_DRAWER) > DRAWER_TRAVEL - 0.01,
        track(operator, "right", clear_of_the_body, grasp, speed=0.22),
        walk_to(operator, (end[0] - 0.35, leftward), speed=0.22),
    )
