"""What a competent user would write without this package, on the same scenes."""

import importlib.util

import mujoco
import numpy as np

from mjxbigym.env import Env, EnvState, actions
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE, WARMUP_STEPS
from mjxbigym.sim import joints
from mjxbigym.sim.physics import substeps
from mjxbigym.sim.scene import build_scene
from mjxbigym.wbc import groot
from mjxbigym.wbc.controller import STANCE, STANDING_HEIGHT, WALKING_SPEED

_SENSED = np.r_[joints.LOWER_BODY, joints.ARMS]
_REST = np.r_[STANCE, np.zeros(len(joints.ARMS))]
_LOWER_BODY_LIMITS = joints.limits_of(joints.LOWER_BODY)


class UnavailableError(UserError):
    """A baseline needs something that this machine lacks."""


class SerialRobot:
    """One `MjData`, stepped from Python, with NVIDIA's networks in ONNX Runtime.

    It has the physics of `env`, and applies no task rules.
    """

    def __init__(self, env: Env):
        if importlib.util.find_spec("onnxruntime") is None:
            raise UnavailableError("it needs ONNX Runtime: pip install onnxruntime")
        if env.wbc.name != "groot":
            raise UnavailableError("it needs wbc=groot")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # more would only spin
        self._networks = [onnxruntime.InferenceSession(groot.locate(name), options) for name in groot.SHA256]
        self._env = env
        self.model = build_scene(env.task.props, env.config.physics, scene=env.config.scene)
        self.data = mujoco.MjData(self.model)
        self._pelvis = self.model.body("pelvis").id

    def reset(self, seed: int) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos, self.data.mocap_pos = self._env.lay_out(seed)
        self._history = np.zeros(516, np.float32)
        self._output = np.zeros(15)
        self._command = np.array([0, 0, 0, STANDING_HEIGHT])
        self._fingers = np.zeros(2)
        mujoco.mj_forward(self.model, self.data)
        for _ in range(WARMUP_STEPS):
            self.step(actions.standing_action(self._env.action_size))

    def load(self, state: EnvState) -> None:
        """Take up the first episode of `state`."""
        physics, controller = state.physics, state.controller
        self.data.qpos = physics.qpos[0]
        self.data.qvel = physics.qvel[0]
        self.data.mocap_pos = physics.mocap_pos[0]
        self._history = np.array(controller.history[0])
        self._output = np.array(controller.output[0])
        self._command = np.r_[controller.velocity[0], controller.height[0]]
        self._fingers = np.array(state.finger_targets[0])
        mujoco.mj_forward(self.model, self.data)

    def step(self, physical: np.ndarray) -> None:
        data = self.data
        velocity = np.empty(6)
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_XBODY, self._pelvis, velocity, 1)
        pitch = physical[actions.PITCH] if self._env.task.torso_pitch else 0
        command = self._command * (2, 2, 0.5, 1), (0, pitch, 0), 0.5 * velocity[:3], -data.xmat[self._pelvis, 6:]
        sensed = data.qpos[_SENSED] - _REST, 0.05 * data.qvel[_SENSED], self._output
        self._history = np.concatenate([self._history[86:], *command, *sensed], dtype=np.float32)
        self._command = physical[[actions.FORWARD, actions.LEFTWARD, actions.YAW_RATE, actions.HEIGHT]]
        network = self._networks[int(np.linalg.norm(self._command[:3]) >= WALKING_SPEED)]
        self._output = network.run(None, {"input": self._history[None]})[0][0]

        wanted = actions.finger_position(physical[actions.GRIPPERS])
        self._fingers = self._fingers + np.clip(wanted - self._fingers, -0.004, 0.004)
        arms = physical[actions.ARMS]
        (left, right) = self._fingers
        legs = np.clip(STANCE + 0.25 * self._output, *_LOWER_BODY_LIMITS)
        data.ctrl = np.concatenate([legs, arms[:7], (left, left), arms[7:], (right, right)])
        mujoco.mj_step(self.model, data, substeps(self.model))
        mujoco.mj_forward(self.model, data)


class OpenGLCameras:
    """`mujoco.Renderer`, spared shadows, reflections and anti-aliasing. Our ray caster does draw shadows."""

    def __init__(self, robot: SerialRobot):
        self._data = robot.data
        robot.model.vis.quality.offsamples = 0
        try:
            self._renderer = mujoco.Renderer(robot.model, IMAGE_SIZE, IMAGE_SIZE)
        except Exception as error:
            raise UnavailableError("it needs OpenGL: install libosmesa6, or set MUJOCO_GL=egl") from error
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._renderer.scene.flags[effect] = False

    def render(self) -> np.ndarray:
        images = []
        for camera in CAMERAS:
            self._renderer.update_scene(self._data, camera)
            images.append(self._renderer.render())
        return np.stack(images)

    def close(self) -> None:
        self._renderer.close()
