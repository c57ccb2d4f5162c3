"""The G1's joints: their servos, and where each group lies in `qpos` and `qvel`."""

from dataclasses import dataclass, replace

import numpy as np

SIDES = ("left", "right")
X = (1, 0, 0)
Y = (0, 1, 0)
Z = (0, 0, 1)


@dataclass(frozen=True)
class Servo:
    """A position servo. Its damping is passive, so the force limit does not apply to it."""

    name: str
    axis: tuple[int, int, int]
    limits: tuple[float, float]  # rad, or m for the fingers
    stiffness: float
    damping: float
    armature: float
    force_limit: float


_LEG = (
    Servo("hip_pitch_joint", Y, (-2.5307, 2.8798), 150, 2, 0.01, 88),
    Servo("hip_roll_joint", X, (-0.5236, 2.9671), 150, 2, 0.01, 139),
    Servo("hip_yaw_joint", Z, (-2.7576, 2.7576), 150, 2, 0.01, 88),
    Servo("knee_joint", Y, (-0.087267, 2.8798), 200, 4, 0.01, 139),
    Servo("ankle_pitch_joint", Y, (-0.87267, 0.5236), 40, 2, 0.01, 50),
    Servo("ankle_roll_joint", X, (-0.2618, 0.2618), 40, 2, 0.01, 50),
)
_WAIST = (
    Servo("waist_yaw_joint", Z, (-2.618, 2.618), 250, 5, 0.01, 88),
    Servo("waist_roll_joint", X, (-0.52, 0.52), 250, 5, 0.01, 50),
    Servo("waist_pitch_joint", Y, (-0.52, 0.52), 250, 5, 0.01, 50),
)
FINGER_CLOSED = -0.02
FINGER_OPEN = 0.0245
_ARM = (
    Servo("shoulder_pitch_joint", Y, (-3.0892, 2.6704), 150, 4, 0.003609725, 25),
    Servo("shoulder_roll_joint", X, (-1.5882, 2.2515), 150, 4, 0.003609725, 25),
    Servo("shoulder_yaw_joint", Z, (-2.618, 2.618), 150, 4, 0.003609725, 25),
    Servo("elbow_joint", Y, (-1.0472, 2.0944), 100, 1, 0.003609725, 25),
    Servo("wrist_roll_joint", X, (-1.97222, 1.97222), 20, 2, 0.003609725, 25),
    Servo("wrist_pitch_joint", Y, (-1.61443, 1.61443), 20, 2, 0.00425, 5),
    Servo("wrist_yaw_joint", Z, (-1.61443, 1.61443), 20, 2, 0.00425, 5),
    Servo("dex1_finger_joint_1", (0, -1, 0), (FINGER_CLOSED, FINGER_OPEN), 2000, 30, 0.001, 20),
    Servo("dex1_finger_joint_2", Y, (FINGER_CLOSED, FINGER_OPEN), 2000, 30, 0.001, 20),
)


def _on_side(side: str, limb: tuple[Servo, ...]) -> list[Servo]:
    """The tables give the left side. On the right, roll ranges are mirrored."""
    mirrored = side == "right"
    return [
        replace(
            s, name=f"{side}_{s.name}", limits=(-s.limits[1], -s.limits[0]) if mirrored and s.axis == X else s.limits
        )
        for s in limb
    ]


SERVOS = (*_on_side("left", _LEG), *_on_side("right", _LEG), *_WAIST, *_on_side("left", _ARM), *_on_side("right", _ARM))

# The pelvis has six scalar joints and no quaternion, so these index `qpos` and `qvel` alike.
PELVIS_POSITION = np.arange(0, 3)
PELVIS_ANGLES = np.arange(3, 6)  # R = Rx Ry Rz
PELVIS_POSE = np.array([0, 1, 2, 5])  # x, y, z, yaw: the part that policies observe
ACTUATED = np.arange(6, 39)  # in the order of `SERVOS` and of `ctrl`
LOWER_BODY = np.arange(6, 21)  # legs and waist, which the controller drives
WAIST = np.arange(18, 21)
ARMS_AND_FINGERS = np.arange(21, 39)
ARMS = np.r_[21:28, 30:37]
FINGERS = np.array([[28, 29], [37, 38]])  # [hand, finger]


def limits_of(joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper limits of the actuated joints at these `qpos` indices."""
    limits = np.array([servo.limits for servo in SERVOS], np.float32)[joints - ACTUATED[0]]
    return limits[..., 0], limits[..., 1]
