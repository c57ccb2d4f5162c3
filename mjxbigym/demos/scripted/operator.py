"""The operator at the controls: scripts say what they wish for, and it moves the controls smoothly towards that."""

from collections.abc import Iterator

import mujoco
import numpy as np

from mjxbigym.demos.scripted.arms import Arms
from mjxbigym.env import actions
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.sim import joints
from mjxbigym.sim.robot import PINCH_POINT
from mjxbigym.sim.shapes import Vector
from mjxbigym.wbc.controller import STANDING_HEIGHT

Script = Iterator[None]  # yields once per control step, after stating its wishes
Pose = tuple[np.ndarray, np.ndarray]  # position [3] and orientation [3, 3]

# The most that a control may move in a step. Those of the base are the limits of upstream's VR operators.
_VELOCITY_STEP = 0.7 / CONTROL_HZ
_HEIGHT_STEP = 0.004
_PITCH_STEP = 0.8 / CONTROL_HZ
_ARM_STEP = 6 / CONTROL_HZ
_GRIPPER_STEP = 0.08


class Operator:
    def __init__(self, model: mujoco.MjModel, arms: mujoco.MjModel, action_size: int, seed: int):
        self._model = model
        self.arms = Arms(arms)
        self._rng = np.random.default_rng(seed)
        self.action = actions.standing_action(action_size)  # physical
        self._has_pitch = action_size > 20
        self._low, self._high = actions.action_ranges(self._has_pitch)
        self._steps = np.full(action_size, _VELOCITY_STEP)
        self._steps[[actions.HEIGHT, actions.PITCH]] = _HEIGHT_STEP, _PITCH_STEP
        self._steps[actions.ARMS], self._steps[actions.GRIPPERS] = _ARM_STEP, _GRIPPER_STEP

        self.pace = self._rng.uniform(0.85, 1.15)  # scales every speed, so that no two demonstrations are alike
        # The wishes, which scripts set.
        self.velocity = np.zeros(3)  # forward, leftward, yaw rate
        self.height = STANDING_HEIGHT
        self.pitch = 0.0
        self.grip = dict(zip(joints.SIDES, self.action[actions.GRIPPERS], strict=True))
        self.aims: dict[str, Pose] = {}  # of each hand, in the world; a hand with none moves with the torso

    def look(self, qpos: np.ndarray, xpos: np.ndarray, xmat: np.ndarray) -> None:
        self._qpos = qpos
        self._xpos = xpos
        self._xmat = xmat

    def move_controls(self) -> None:
        origin, axes = self.body("torso_link")
        self.arms.follow({side: (axes.T @ (at - origin), axes.T @ turn) for side, (at, turn) in self.aims.items()})
        forward, leftward, yaw_rate = self.velocity
        base = [forward, leftward, self.height, yaw_rate, *[self.pitch] * self._has_pitch]
        wished = np.r_[base, self.arms.targets(axes.T @ self._model.opt.gravity), list(self.grip.values())]
        self.action += np.clip(np.clip(wished, self._low, self._high) - self.action, -self._steps, self._steps)

    def vary(self, *spreads: float) -> np.ndarray:
        """A uniform draw within each of ± `spreads`."""
        return self._rng.uniform(-1, 1, len(spreads)) * spreads

    def body(self, name: str) -> Pose:
        body = self._model.body(name).id
        return self._xpos[body], self._xmat[body]

    def point(self, body: str, local: Vector) -> np.ndarray:
        """Where a point of a body is in the world."""
        origin, axes = self.body(body)
        return origin + axes @ local

    def joint(self, name: str) -> float:
        return self._qpos[self._model.joint(name).qposadr[0]]

    def stance(self) -> np.ndarray:
        """The pelvis's x, y and yaw."""
        return self._qpos[joints.PELVIS_POSE[[0, 1, 3]]]

    def pinch(self, side: str) -> Pose:
        """Where this hand really is."""
        wrist = f"{side}_wrist_yaw_link"
        return self.point(wrist, np.array(PINCH_POINT)), self.body(wrist)[1]

    def hand(self, side: str) -> Pose:
        """Where the arm's controls put this hand in the world."""
        (origin, axes) = self.body("torso_link")
        (position, orientation) = self.arms.hand(side)
        return origin + axes @ position, axes @ orientation
