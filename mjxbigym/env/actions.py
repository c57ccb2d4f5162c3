"""The action vector: its slots, its ranges, and what it asks of the servos."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.sim import joints
from mjxbigym.wbc.controller import STANDING_HEIGHT, Command

Array = TypeVar("Array", jax.Array, np.ndarray)

# Slots in physical units. The 21-slot layout has the torso pitch after the yaw rate.
FORWARD, LEFTWARD, HEIGHT, YAW_RATE, PITCH = range(5)
ARMS = slice(-16, -2)
GRIPPERS = slice(-2, None)  # left and right; 0 is open and 1 is closed

_STROKE = joints.FINGER_OPEN - joints.FINGER_CLOSED
_FINGER_STEP = 0.004  # m; the most that a finger's target moves in a control step
_PITCH_RANGE = (-0.2, 0.8)
_HEIGHT_RANGE = (0.4, 1.0)
_RESET_GRIP = 0.6  # what a gripper reports with its fingers at 0, which upstream then holds


def action_ranges(torso_pitch: bool) -> tuple[np.ndarray, np.ndarray]:
    """What -1 and +1 stand for: the limits of the demonstrations' controls, which the paper's policies use."""
    base = [(-0.35, 0.35), (-0.25, 0.25), _HEIGHT_RANGE, (-0.5, 0.5), *[_PITCH_RANGE] * torso_pitch]
    low, high = np.array([*base, *zip(*joints.limits_of(joints.ARMS), strict=True), (0, 1), (0, 1)], np.float32).T
    return low, high


def slot_names(torso_pitch: bool) -> list[str]:
    base = ["forward_speed", "leftward_speed", "height", "yaw_rate", *["pitch"] * torso_pitch]
    arms = [joints.SERVOS[joint - joints.ACTUATED[0]].name for joint in joints.ARMS]
    return [*(f"base_{name}" for name in base), *arms, *(f"{side}_gripper" for side in joints.SIDES)]


def physical_ranges(torso_pitch: bool) -> tuple[np.ndarray, np.ndarray]:
    """The robot's own limits. They allow higher speeds than the demonstrations used."""
    low, high = action_ranges(torso_pitch)
    speeds = [FORWARD, LEFTWARD, YAW_RATE]
    low[speeds] = -1
    high[speeds] = 1
    return low, high


def normalize(physical: Array, low: Array, high: Array) -> Array:
    return 2 * (physical - low) / (high - low + 1e-8) - 1


def denormalize(action: Array, low: Array, high: Array) -> Array:
    return (action + 1) / 2 * (high - low + 1e-8) + low


def rescale(action: Any, old: Any, new: Any) -> Any:
    """Return the action that means in the `new` ranges what `action` means in the `old`. Each is a low and a high."""
    return action if np.array_equal(old, new) else normalize(denormalize(np.asarray(action), *old), *new)


def standing_action(size: int) -> np.ndarray:
    """The warm-up's physical action: stand still, forearms forward, grippers part closed."""
    physical = np.zeros(size, np.float32)
    physical[HEIGHT], physical[GRIPPERS] = STANDING_HEIGHT, _RESET_GRIP
    return physical


def base_command(physical: jax.Array, torso_pitch: bool) -> Command:
    """What physical actions [N, A] ask of the whole-body controller."""
    return Command(
        velocity=jnp.clip(physical[:, np.array([FORWARD, LEFTWARD, YAW_RATE])], -1, 1),
        height=jnp.clip(physical[:, HEIGHT], *_HEIGHT_RANGE),
        pitch=jnp.clip(physical[:, PITCH], *_PITCH_RANGE) if torso_pitch else jnp.zeros(len(physical)),
    )


def finger_position(grip: Array) -> Array:
    return joints.FINGER_OPEN - _STROKE * grip


def move_fingers(targets: jax.Array, physical: jax.Array) -> jax.Array:
    """The next finger targets [N, 2]. The speed limit acts on the previous target, not on the measured position."""
    wanted = finger_position(jnp.clip(physical[:, GRIPPERS], 0, 1))
    return targets + jnp.clip(wanted - targets, -_FINGER_STEP, _FINGER_STEP)


def servo_targets(lower_body: jax.Array, physical: jax.Array, fingers: jax.Array) -> jax.Array:
    """MuJoCo's `ctrl` [N, 33]."""
    left, right = jnp.split(jnp.clip(physical[:, ARMS], *joints.limits_of(joints.ARMS)), 2, axis=1)
    return jnp.concatenate(
        [lower_body, left, fingers[:, :1], fingers[:, :1], right, fingers[:, 1:], fingers[:, 1:]], axis=1
    )


def gripper_state(qpos: Array) -> jax.Array:
    """How far each gripper has closed, in the units of its slot and rounded to tenths, as upstream reports it."""
    return jnp.round(jnp.clip((joints.FINGER_OPEN - qpos[..., joints.FINGERS].mean(-1)) / _STROKE, 0, 1), 1)
