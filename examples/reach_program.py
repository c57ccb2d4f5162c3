"""Solves `reach_target_single` from the head camera, with the strict interface.

It finds the red sphere in one picture, walks until that is a forearm's length away, and bends the left arm to it.
Every number is a length or an angle of the robot or of the task.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

SPHERE_RADIUS = 0.05
FOCAL = 42 / np.tan(np.radians(30))  # pixels
CAMERA_AT, CAMERA_TURN = np.array([0.116, 0, 0.414]), Rotation.from_euler("XYZ", [0, -0.52, -1.57])  # from the pelvis
SHOULDER = np.array([0, 0.148, 0.28])
UPPER_ARM = np.array([0.016, 0, -0.184])
FOREARM = np.array([0.337, 0, -0.01])
STAND_OFF = np.array([0.32, 0.1])  # where the sphere should be, seen from the pelvis
SHOULDER_PITCH, SHOULDER_YAW, ELBOW = 4, 6, 7  # slots of the action


def pelvis(obs):
    """Its position and its turn about the vertical."""
    *position, yaw = obs["low_dim_obs"][-4:]
    return np.array(position), Rotation.from_euler("Z", yaw)


def locate(picture):
    """The sphere's centre from the pelvis, or None. The rays to its outline form a cone round it."""
    red, green, _ = np.moveaxis(picture.astype(int), 2, 0)
    inside = red > 3 * green + 10
    backdrop = picture[..., 2].astype(int) > red + 20  # so an edge against a finger is not taken for the outline
    edges = [(np.argwhere(inside & np.roll(backdrop, step, axis)), step, axis) for step in (1, -1) for axis in (0, 1)]
    outline = np.concatenate([pixels - 0.5 * step * np.eye(2)[axis] for pixels, step, axis in edges])
    outline = outline[((outline > 0) & (outline < 83)).all(1)]
    if len(outline) < 12:
        return None
    rays = np.c_[outline[:, 1] - 41.5, 41.5 - outline[:, 0], np.full(len(outline), -FOCAL)]
    axis = np.linalg.lstsq(rays / np.linalg.norm(rays, axis=1, keepdims=True), np.ones(len(rays)), rcond=None)[0]
    return CAMERA_AT + CAMERA_TURN.apply(axis * SPHERE_RADIUS / np.sqrt(axis @ axis - 1))


def hand(angles):
    pitch, yaw, elbow = angles
    return SHOULDER + Rotation.from_euler("YZ", [pitch, yaw]).apply(
        UPPER_ARM + Rotation.from_euler("Y", elbow).apply(FOREARM)
    )


class Policy:
    def reset(self, obs, tools):
        self.sphere = None
        self.angles = np.zeros(3)

    def act(self, obs, tools):
        action = tools.hold_action()
        (position, turn) = pelvis(obs)
        if self.sphere is None:
            if (seen := locate(tools.image("head", 84, 84))) is None:
                action[0] = 0.15  # it is above the picture's edge
                return action
            self.sphere = position + turn.apply(seen)
        target = turn.inv().apply(self.sphere - position)
        if np.linalg.norm(offset := target[:2] - STAND_OFF) > 0.05:
            action[:2] = 0.15 * offset / np.linalg.norm(offset)
        if obs["t"] % 5 == 0:
            self.angles = least_squares(lambda angles: hand(angles) - target, self.angles, bounds=(-0.9, 0.9)).x
        joints = [SHOULDER_PITCH, SHOULDER_YAW, ELBOW]
        action[joints] += np.clip(self.angles - action[joints], -0.02, 0.02)
        return action
