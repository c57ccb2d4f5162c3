"""Skills for picking things up and putting them down."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import Place, carry_hand, move_hand, pointing, together, unwind, wait, walk_to
from mjxbigym.sim.joints import SIDES
from mjxbigym.sim.shapes import Vector

OUTWARDS = {"left": 1, "right": -1}  # the sign of y on each side of the robot
UP = np.array([0, 0, 1.0])

_WIDEST, _NARROWEST = 0.0898, 0.0008  # m between the pads


def stand_by(operator: Operator, side: str, point: Vector, ahead: float, aside: float = 0.15, yaw: float = 0) -> Script:
    """Walk to where `point` is `ahead` of the pelvis and `aside` towards this hand, and come to rest."""
    spot = point[:2] - pointing(yaw)[:2, :2] @ (ahead, OUTWARDS[side] * aside) + operator.vary(0.008, 0.008)
    yield from walk_to(operator, spot, yaw)
    yield from wait(0.2)


def come_to_rest(operator: Operator) -> Script:
    """Wait, for at most 1.5 s, until the controller has stopped stepping and the hands can be placed exactly."""
    recent: deque[np.ndarray] = deque(maxlen=8)
    for _ in range(75):
        recent.append(operator.point("torso_link", (0.3, 0, 0.2)))
        if len(recent) == recent.maxlen and np.ptp(recent, axis=0).max() < 0.005:
            return
        yield


def raise_hands(operator: Operator, height: float, ahead: float = 0.24) -> Script:
    """Bring both hands up to `height` above the pelvis, drawing them in first to clear a worktop's edge."""
    for forward, up in ((0.22, 0.6 * height), (ahead, height)):
        yield from together(*(carry_hand(operator, side, (forward, OUTWARDS[side] * 0.22, up)) for side in SIDES))


def open_to(operator: Operator, side: str, gap: float) -> None:
    operator.grip[side] = np.clip((_WIDEST - gap) / (_WIDEST - _NARROWEST), 0, 1)


def home_in(operator: Operator, side: str, error: Callable[[], np.ndarray], tolerance: float = 0.003) -> Script:
    """Shift the hand's aim until `error`, the way that remains, is small. It gives up after 0.6 s."""
    for _ in range(30):
        if np.linalg.norm(remaining := error()) < tolerance:
            return
        position, orientation = operator.aims[side]
        operator.aims[side] = position + np.clip(0.15 * remaining, -0.002, 0.002), orientation
        yield


def grasp(
    operator: Operator, side: str, place: Place, orientation: np.ndarray, gap: float, run_up: float = 0.07
) -> Script:
    """Come at `place` along the fingers, which are `gap` apart, and close them."""
    locate = place if callable(place) else lambda: np.asarray(place)

    def short() -> np.ndarray:
        return locate() - run_up * orientation[:, 0]

    open_to(operator, side, gap)
    yield from move_hand(operator, side, short, orientation)
    yield from come_to_rest(operator)
    yield from home_in(operator, side, lambda: short() - operator.pinch(side)[0])
    yield from move_hand(operator, side, locate() + operator.aims[side][0] - short(), orientation, speed=0.15)
    operator.grip[side] = 1
    yield from wait(0.3)


def until_lifted(operator: Operator, side: str, body: str, attempt: Callable[[], Script], rise: float = 0.02) -> Script:
    """Repeat an attempt to take `body` until the hand has raised it. After a miss, the hand opens and draws back."""
    ready = operator.arms.angles(side)
    while True:
        resting = operator.body(body)[0][2]
        yield from attempt()
        if operator.body(body)[0][2] > resting + rise:
            return
        open_to(operator, side, 0.05)
        height = operator.pinch(side)[0][2] - operator.body("pelvis")[0][2]
        yield from carry_hand(operator, side, (0.23, OUTWARDS[side] * 0.22, height))
        yield from unwind(operator, side, ready)


def release(operator: Operator, side: str, gap: float, retreat: float = 0.08) -> Script:
    """Open the fingers, and draw them back along their length."""
    open_to(operator, side, gap)
    yield from wait(0.25)
    yield from shift_hand(operator, side, -retreat * operator.pinch(side)[1][:, 0], speed=0.2)


def shift_hand(operator: Operator, side: str, offset: Vector, speed: float = 0.25) -> Script:
    position, orientation = operator.aims.get(side) or operator.hand(side)
    yield from move_hand(operator, side, position + offset, orientation, speed)


def move_held(
    operator: Operator, side: str, body: str, place: Vector, turn: np.ndarray | None = None, speed: float = 0.25
) -> Script:
    """Bring the origin of the `body` in this hand to `place`, applying the rotation `turn` to it on the way."""
    turn = np.eye(3) if turn is None else turn
    position, orientation = operator.aims.get(side) or operator.hand(side)
    aim = place + turn @ (position - operator.body(body)[0])
    yield from move_hand(operator, side, aim, turn @ orientation, speed)


def position_held(operator: Operator, side: str, body: str, place: Vector, turn: np.ndarray | None = None) -> Script:
    """Move as `move_held` does, but to within a few millimetres."""
    yield from move_held(operator, side, body, place, turn)
    yield from come_to_rest(operator)
    yield from home_in(operator, side, lambda: place - operator.body(body)[0])


def carry(operator: Operator, side: str) -> None:
    """From now on the arm keeps still, and the hand moves with the body."""
    operator.aims.pop(side, None)


def turn_onto(direction: Vector, wanted: Vector) -> np.ndarray:
    """The least rotation that takes one direction to another."""
    return Rotation.align_vectors([wanted], [direction])[0].as_matrix()


def heading_of(direction: np.ndarray) -> float:
    return float(np.arctan2(direction[1], direction[0]))
