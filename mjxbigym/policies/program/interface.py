"""What a program may see and call. Neither interface gives an object's pose or an outside view."""

import math
from functools import lru_cache
from typing import Any

import jax
import mink
import numpy as np
from jax.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mjxbigym.env import Env, EnvState, actions
from mjxbigym.errors import UserError, check_choice, check_within
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, IMAGE_SIZE
from mjxbigym.sim import joints
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.robot import PINCH_POINT, arms_only
from mjxbigym.wbc.controller import STANDING_HEIGHT

_STRICT = ("info", "hold_action", "image")
CALLS = {"strict": _STRICT, "tools": (*_STRICT, "ik", "camera_info", "pixel_to_ray")}
_MOST_ITERATIONS = 1000
_LARGEST = {"strict": (IMAGE_SIZE, IMAGE_SIZE), "tools": (640, 480)}  # width and height


class Interface:
    """The interface of one episode. `look` brings it up to date."""

    def __init__(self, env: Env, kind: str):
        check_choice("interface", kind, CALLS)
        self._env = env
        self._kind = kind
        self._limits = actions.physical_ranges(env.task.torso_pitch)
        self._latest = actions.standing_action(env.action_size)

    def look(self, state: EnvState, slot: int) -> dict[str, Any]:
        """Return the program's `obs`."""
        self._physics, self._lit = jax.tree.map(lambda rows: np.asarray(rows)[slot, None], (state.physics, state.lit))
        qpos = self._physics.qpos[0]
        sensed = np.array(_senses(self._env)(self._physics)[0][0])
        obs = {"t": int(np.asarray(state.steps)[slot]), "time_limit": self._env.task.time_limit}
        obs |= {"fell": bool(np.asarray(state.fell)[slot]), "low_dim_obs": sensed}  # type: ignore[dict-item]
        self._grippers = sensed[-6:-4]
        if self._kind == "strict":
            return obs
        position, axes = self._pose("pelvis")
        more = {"base_pos": position, "base_yaw": float(qpos[joints.PELVIS_ANGLES[2]])}
        more["base_quat"] = Rotation.from_matrix(axes).as_quat(scalar_first=True)
        for side, arm, gripper in zip(joints.SIDES, np.split(qpos[joints.ARMS], 2), self._grippers, strict=True):
            position, axes = self._pose(f"{side}_wrist_yaw_link")
            more |= {f"{side}_arm_qpos": arm, f"{side}_hand_pos": position + axes @ PINCH_POINT}
            more[f"{side}_gripper"] = float(gripper)
        return obs | more

    def accept(self, action: object) -> np.ndarray:
        """A program's action, checked and clipped to the robot's limits. Speeds may exceed the demonstrations'."""
        size = self._env.action_size
        try:
            physical = np.array(action, float).ravel()
        except (TypeError, ValueError):
            physical = np.empty(0)
        if physical.shape != (size,) or not np.isfinite(physical).all():
            raise UserError(f"An action must be {size} finite numbers, not {' '.join(repr(action).split()):.200}.")
        self._latest = np.clip(physical, *self._limits).astype(np.float32)
        return self._latest

    def call(self, name: str, arguments: list[Any]) -> Any:
        if name not in CALLS[self._kind]:
            raise UserError(
                f"The {self._kind} interface has no {name}. It has: {', '.join(CALLS[self._kind])}, render."
            )
        try:
            return getattr(self, name)(*arguments)
        except (TypeError, ValueError, IndexError) as error:
            raise UserError(f"{name}: {error}") from error

    def info(self) -> dict[str, Any]:
        """What stays the same throughout. A slice is given as its start and its stop."""
        env, (low, high) = self._env, self._limits
        base = ["forward_speed", "leftward_speed", "height", "yaw_rate", *["torso_pitch"] * env.task.torso_pitch]
        arms = [env.model.joint(number).name for number in joints.ARMS]
        return {
            "task": env.task.name,
            "time_limit": env.task.time_limit,
            "control_dt": 1 / CONTROL_HZ,
            "cameras": list(CAMERAS),
            "action_dim": env.action_size,
            "action_names": [*base, *arms, *(f"{side}_gripper" for side in joints.SIDES)],
            "arm_slice": list(actions.ARMS.indices(env.action_size)[:2]),
            "gripper_slice": list(actions.GRIPPERS.indices(env.action_size)[:2]),
            "raw_low": low.tolist(),
            "raw_high": high.tolist(),
        }

    def hold_action(self) -> np.ndarray:
        """Stand still and upright, with the arms' latest targets and the grippers as they are."""
        hold = np.zeros_like(self._latest)
        hold[actions.HEIGHT] = STANDING_HEIGHT
        hold[actions.GRIPPERS] = self._grippers
        hold[actions.ARMS] = self._latest[actions.ARMS]
        return hold

    def image(self, camera: str, width: int, height: int) -> np.ndarray:
        most = _LARGEST[self._kind]
        if not all(
            isinstance(n, int | np.integer) and 0 < n <= top for n, top in zip((width, height), most, strict=True)
        ):
            raise UserError(f"An image's size is in whole pixels, up to {most[0]} x {most[1]}, not {width} x {height}.")
        return np.array(_renderer(self._env, int(width), int(height))(self._physics, self._lit, _number(camera))[0, 0])

    def camera_info(self) -> dict[str, dict[str, Any]]:
        """`rot` has the camera's axes as columns: x to the right, y up, and looking along -z."""
        model = self._env.model
        cameras = jax.device_get(_senses(self._env)(self._physics)[1])
        return {
            name: {
                "fovy_deg": math.degrees(2 * math.atan(half)),
                "pos": np.array(position),
                "rot": np.array(axes),
                "default_resolution": [IMAGE_SIZE, IMAGE_SIZE],
                "mounted_on": model.body(model.camera(name).bodyid[0]).name,
            }
            for name, half, position, axes in zip(
                CAMERAS, cameras.half_height[0], cameras.position[0], cameras.axes[0], strict=True
            )
        }

    def pixel_to_ray(self, camera: str, u: float, v: float, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Origin and unit direction, in the world, through the centre of column `u` and row `v`."""
        info = self.camera_info()[CAMERAS[_number(camera)]]
        focal = height / 2 / math.tan(math.radians(info["fovy_deg"]) / 2)
        direction = info["rot"] @ (u + 0.5 - width / 2, height / 2 - v - 0.5, -focal)
        return info["pos"], direction / np.linalg.norm(direction)

    def ik(
        self,
        left_pos: ArrayLike | None,
        left_quat: ArrayLike | None,
        right_pos: ArrayLike | None,
        right_quat: ArrayLike | None,
        iters: int,
    ) -> np.ndarray:
        """The 14 arm targets, near the latest, that put the hands at these poses in the world.

        A position of `None` holds that wrist where the latest targets put it. An orientation of `None` is free.
        """
        check_within("iters", iters, 1, _MOST_ITERATIONS)
        arms = mink.Configuration(_arms())
        (origin, axes) = self._pose("torso_link")
        arms.update(self._latest[actions.ARMS])
        to_arms = (
            mink.SE3.from_translation(arms.data.body("torso_link").xpos)
            @ _placed(origin, Rotation.from_matrix(axes)).inverse()
        )
        wishes = zip(joints.SIDES, (left_pos, right_pos), (left_quat, right_quat), strict=True)
        tasks = [_hand_task(arms, to_arms, *wish) for wish in wishes]
        for _ in range(iters):
            arms.integrate_inplace(mink.solve_ik(arms, tasks, 1, "daqp", damping=1e-3), 1)
        return arms.q

    def _pose(self, body: str) -> tuple[np.ndarray, np.ndarray]:
        number = self._env.model.body(body).id
        return np.array(self._physics.xpos[0, number], float), np.array(self._physics.xmat[0, number], float)


_arms = lru_cache(maxsize=1)(arms_only)


def _hand_task(
    arms: mink.Configuration, to_arms: mink.SE3, side: str, position: ArrayLike | None, quat: ArrayLike | None
) -> mink.FrameTask:
    task = mink.FrameTask(f"{side}_end_effector", "site", 1.0, 0.1 * (quat is not None), 0.5)
    now = to_arms.inverse() @ arms.get_transform_frame_to_world(task.frame_name, "site")
    turn = Rotation.from_quat(np.array(now.rotation().wxyz if quat is None else quat, float), scalar_first=True)
    task.set_target(to_arms @ _placed(now.translation() if position is None else position, turn))
    return task


def _placed(position: ArrayLike, turn: Rotation) -> mink.SE3:
    if np.shape(position) != (3,) or not np.isfinite(position).all():
        raise UserError(f"A position is three finite numbers, not {position!r:.100}.")
    return mink.SE3(np.r_[turn.as_quat(scalar_first=True), position])


def _number(camera: str) -> int:
    check_choice("camera", camera, CAMERAS)
    return CAMERAS.index(camera)


@lru_cache(maxsize=1)
def _senses(env: Env) -> Any:
    return jax.jit(
        lambda physics: (env.sensors.proprioception(physics.qpos, physics.qvel), env.sensors.nominal_cameras(physics))
    )


@lru_cache(maxsize=8)
def _renderer(env: Env, width: int, height: int) -> Any:
    def render(physics: Physics, lit: jax.Array, number: jax.Array) -> jax.Array:
        camera = jax.tree.map(lambda field: field[:, number, None], env.sensors.cameras(physics))
        return env.sensors.render(physics, lit, camera, height, width).rgb

    return jax.jit(render)
