"""Demonstrators for the reach tasks. The spheres lie beyond arm's length, so the robot steps up to them."""

from collections.abc import Mapping

import numpy as np

from mjxbigym.demos.scripted.handling import OUTWARDS
from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import move_hand, pointing, together, walk_to


def reach(operator: Operator, targets: Mapping[str, str]) -> Script:
    """`targets` names a sphere for each hand that is used."""
    centres = {side: operator.body(name)[0] for side, name in targets.items()}
    spots = [centre[:2] - (0.3, OUTWARDS[side] * 0.1) for side, centre in centres.items()]
    spot = np.mean(spots, axis=0) * (1, 0.6) + operator.vary(0.015, 0.015)
    hands = []
    for side, centre in centres.items():
        orientation = pointing(
            yaw=np.arctan2(centre[1] - spot[1] - OUTWARDS[side] * 0.17, 0.3), dip=2.5 * (0.92 - centre[2])
        )
        hands.append(move_hand(operator, side, centre, orientation, speed=0.15))
    yield from together(walk_to(operator, spot), *hands)


def reach_with_nearer_hand(operator: Operator, target: str) -> Script:
    """Near the middle either hand may be chosen, which gives the task its two modes."""
    leftward = operator.body(target)[0][1] + operator.vary(0.03)[0]
    yield from reach(operator, {"left" if leftward > 0 else "right": target})
