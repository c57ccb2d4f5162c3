"""Inverse kinematics for the two arms, in the torso's frame."""

from collections.abc import Mapping

import mink
import mujoco
import numpy as np

from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.sim import joints
from mjxbigym.sim.robot import arms_only

TOP_SPEED = 3.0  # rad/s; upstream's operators were limited to 6
_ELBOWS_OUT = np.array([0, 0.35, 0, 0, 0, 0, 0, 0, -0.35, 0, 0, 0, 0, 0])  # the posture preferred, clear of the torso
_JOINTS = {"left": slice(7), "right": slice(7, None)}
_LEAST_ROLL = 0.1  # rad; with less, the upper arm rubs on the torso


def arms_model() -> mujoco.MjModel:
    model = arms_only()
    model.joint("left_shoulder_roll_joint").range[0] = _LEAST_ROLL
    model.joint("right_shoulder_roll_joint").range[1] = -_LEAST_ROLL
    return model


class Arms:
    """The pose that the arms are asked to take, moved a step at a time."""

    def __init__(self, model: mujoco.MjModel):
        self._configuration = mink.Configuration(model)
        self._torso = self._configuration.data.body("torso_link").xpos.copy()
        self._hands = {
            side: mink.FrameTask(f"{side}_end_effector", "site", position_cost=1, orientation_cost=0.08, gain=0.5)
            for side in joints.SIDES
        }
        self._posture = mink.PostureTask(model, cost=0.04, gain=0.05)
        self._limits = [mink.ConfigurationLimit(model, gain=0.1)]

    def hand(self, side: str) -> tuple[np.ndarray, np.ndarray]:
        """Position and orientation of a pinch point."""
        site = self._configuration.data.site(f"{side}_end_effector")
        return site.xpos - self._torso, site.xmat.reshape(3, 3).copy()

    def angles(self, side: str) -> np.ndarray:
        return self._configuration.q[_JOINTS[side]]

    def set_angles(self, side: str, angles: np.ndarray) -> None:
        both = self._configuration.q
        both[_JOINTS[side]] = angles
        self._configuration.update(both)

    def follow(self, aims: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
        """Move each hand towards its aim, a position and an orientation. An arm with no aim keeps its pose."""
        if not aims:
            return
        for side, (position, orientation) in aims.items():
            aim = mink.SE3.from_rotation_and_translation(mink.SO3.from_matrix(orientation), position + self._torso)
            self._hands[side].set_target(aim)
        aimed = np.repeat([side in aims for side in joints.SIDES], 7)
        self._posture.set_target(_ELBOWS_OUT)
        tasks = [self._posture, *(self._hands[side] for side in aims)]
        velocity = aimed * mink.solve_ik(self._configuration, tasks, 1 / CONTROL_HZ, "daqp", limits=self._limits)
        self._configuration.integrate_inplace(velocity / max(1, abs(velocity).max() / TOP_SPEED), 1 / CONTROL_HZ)

    def targets(self, gravity: np.ndarray) -> np.ndarray:
        """Servo targets that hold the pose, raised by the sag that `gravity` [3] would cause."""
        model, data = self._configuration.model, self._configuration.data
        model.opt.gravity = gravity
        torque = np.empty(model.nv)
        mujoco.mj_rne(model, data, 0, torque)
        return data.qpos + torque / model.actuator_gainprm[:, 0]
