"""The skills from which scripts are composed. Each closes its loop on the true state."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.sim.shapes import Vector

Place = Vector | Callable[[], np.ndarray]  # a point in the world, or a function that tracks one

_SLOWEST, _FASTEST = 0.1, 0.3  # m/s; the controller barely advances below the first
_TOP_VELOCITY = np.array([0.35, 0.25, 0.5])
_LAPSE_STEPS = 20
_VEER = (0.15, 0.2, 0.4)


def together(*scripts: Script) -> Script:
    """Run scripts side by side, until all have ended."""
    for _ in itertools.zip_longest(*scripts):
        yield


def until(operator: Operator, finished: Callable[[], bool], *scripts: Script) -> Script:
    """Run scripts side by side, but abandon them and stand still as soon as `finished`."""
    yield from itertools.takewhile(lambda _: not finished(), together(*scripts))
    operator.velocity = np.zeros(3)


def wait(seconds: float) -> Script:
    yield from itertools.repeat(None, round(seconds * CONTROL_HZ))


def wait_for(condition: Callable[[], bool]) -> Script:
    while not condition():
        yield


def pointing(yaw: float = 0, dip: float = 0, roll: float = 0) -> np.ndarray:
    """A hand that points `yaw` to the left of +x and `dip` below the horizon. At zero roll, it pinches horizontally."""
    return Rotation.from_euler("ZYX", (yaw, dip, roll)).as_matrix()


def walk_to(operator: Operator, spot: Vector, yaw: float = 0, speed: float = _FASTEST) -> Script:
    """Bring the pelvis to within 3 cm of `spot` (x, y) and 6 degrees of `yaw`, and stop."""
    for step in itertools.count():
        x, y, heading = operator.stance()
        offset = pointing(heading)[:2, :2].T @ np.subtract(spot, (x, y))
        distance = np.linalg.norm(offset)
        turn = math.remainder(yaw - heading, math.tau)
        if distance < 0.03 and abs(turn) < 0.1:
            break
        slowest = _SLOWEST + 0.02 * step / CONTROL_HZ  # grows, in case a load or a lean holds the robot back
        wanted = np.clip(2 * distance, slowest * min(distance / 0.03, 1), speed * operator.pace)
        operator.velocity = np.r_[offset / distance * wanted, 2 * turn]
        yield
    operator.velocity = np.zeros(3)


def march(operator: Operator, waypoints: Sequence[Vector]) -> Script:
    """Pass close by each (x, y) in turn, turning to face the way. The robot is still moving when it ends."""
    for waypoint in waypoints:
        while np.linalg.norm(offset := waypoint - operator.stance()[:2]) > 0.12:
            forward, leftward = pointing(operator.stance()[2])[:2, :2].T @ offset / np.linalg.norm(offset)
            operator.velocity = np.array([0.35 * forward, 0.35 * leftward, 2 * math.atan2(leftward, forward)])
            yield


def follow_lane(operator: Operator, lane: float, yaw: float, speed: Callable[[float], float]) -> Script:
    """Walk along y = `lane`, facing `yaw`, for as long as the script is run. `speed` is along +x, at each x."""
    while True:
        x, y, heading = operator.stance()
        velocity = pointing(heading)[:2, :2].T @ np.clip((speed(x) * operator.pace, 4 * (lane - y)), -0.35, 0.35)
        operator.velocity = np.r_[velocity, 3 * math.remainder(yaw - heading, math.tau)]
        yield


def unsteadily(operator: Operator, walk: Script) -> Script:
    """Veer off now and then, as a person at a joystick does. A learner sees how to recover only if this happens."""
    for step, _ in enumerate(walk):
        if step % _LAPSE_STEPS == 0:
            veer = operator.vary(*_VEER) * (operator.vary(1) > 0.3)
        operator.velocity = np.clip(operator.velocity, -_TOP_VELOCITY, _TOP_VELOCITY) + veer
        yield


def pose_hand(operator: Operator, side: str, offset: Vector, orientation: np.ndarray, seconds: float) -> Script:
    """Bring a hand to a pose in the torso's frame. The arm then keeps still, and the hand moves with the body."""
    (origin, axes) = operator.body("torso_link")
    (position, turned) = operator.hand(side)
    start, start_orientation = axes.T @ (position - origin), axes.T @ turned
    turn = Rotation.from_matrix(orientation @ start_orientation.T).as_rotvec()
    for share in _ease(seconds / operator.pace):
        origin, axes = operator.body("torso_link")
        turned = Rotation.from_rotvec(share * turn).as_matrix() @ start_orientation
        operator.aims[side] = origin + axes @ (start + share * (offset - start)), axes @ turned
        yield
    del operator.aims[side]


def move_hand(operator: Operator, side: str, place: Place, orientation: np.ndarray, speed: float = 0.3) -> Script:
    """Glide the pinch point along a line to `place`, at a mean `speed` in m/s. It stays aimed there afterwards."""
    locate = place if callable(place) else lambda: np.asarray(place)
    start, start_orientation = operator.aims.get(side) or operator.hand(side)
    turn = Rotation.from_matrix(orientation @ start_orientation.T).as_rotvec()
    seconds = max(np.linalg.norm(locate() - start) / speed, np.linalg.norm(turn) / 2, 0.2) / operator.pace
    for share in _ease(seconds):
        turned = Rotation.from_rotvec(share * turn).as_matrix() @ start_orientation
        operator.aims[side] = start + share * (locate() - start), turned
        yield


def track(
    operator: Operator, side: str, locate: Callable[[], np.ndarray], orientation: np.ndarray, speed: float
) -> Script:
    """Keep a hand that is already aimed on a moving point, for as long as the script is run."""
    while True:
        aim = operator.aims[side][0]
        offset = 0.2 * (locate() - aim)
        operator.aims[side] = aim + offset / max(1, float(np.linalg.norm(offset)) * CONTROL_HZ / speed), orientation
        yield


def carry_hand(operator: Operator, side: str, offset: Vector, dip: float = 0) -> Script:
    """Bring a hand to `offset` (forward, leftward, up) from the pelvis. It moves with the body afterwards."""

    def heading() -> np.ndarray:
        return pointing(operator.stance()[2])

    yield from move_hand(
        operator,
        side,
        lambda: operator.body("pelvis")[0] + heading() @ offset,
        heading() @ pointing(dip=dip),
        speed=0.35,
    )
    del operator.aims[side]


def unwind(operator: Operator, side: str, angles: np.ndarray) -> Script:
    """Bring an arm's joints back to earlier `angles`. Following a hand's aims can leave them twisted for good."""
    operator.aims.pop(side, None)
    start = operator.arms.angles(side)
    for share in _ease(max(abs(angles - start).max() / 1.5, 0.1) / operator.pace):
        operator.arms.set_angles(side, start + share * (angles - start))
        yield


def _ease(seconds: float) -> np.ndarray:
    """Shares of the way for each step of a move that starts and ends at rest."""
    return (1 - np.cos(np.linspace(0, np.pi, math.ceil(seconds * CONTROL_HZ) + 1)[1:])) / 2
