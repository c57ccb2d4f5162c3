"""An episode's first state under upstream's names: the physics, and what the controller remembers."""

import jax
import numpy as np

from mjxbigym.demos.datasets.reading import Arrays
from mjxbigym.env import Env, EnvState, actions
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.sim import joints
from mjxbigym.wbc.controller import ControllerState
from mjxbigym.wbc.network import HISTORY

_CONTROLLER = {
    "history": "lb_state.ctrl.policy_obs_history",
    "output": "lb_state.ctrl.policy_action",
    "velocity": "lb_state.ctrl.policy_cmd",
    "height": "lb_state.ctrl.policy_height_cmd",
}
_FINGERS = [f"lb_state.env.gripper_target.{side}" for side in joints.SIDES]
_UPSTREAM_ACTUATORS = 37


def to_snapshot(state: EnvState) -> Arrays:
    """Convert one row of state. The actuators' targets are zeros, since the first step overwrites all that act."""
    physics = {f"init_{name}": np.float64(getattr(state.physics, name)) for name in ("qpos", "qvel", "qacc_warmstart")}
    controller = {key: np.asarray(getattr(state.controller, name)) for name, key in _CONTROLLER.items()}
    controller[_CONTROLLER["history"]] = controller[_CONTROLLER["history"]].reshape(HISTORY, -1)
    latched = {"cmd": state.controller.velocity, "height_cmd": state.controller.height, "policy_rpy_cmd": np.zeros(3)}
    controller |= {f"lb_state.ctrl.{name}": np.asarray(value, np.float32) for name, value in latched.items()}
    fingers = dict(zip(_FINGERS, state.finger_targets, strict=True))
    everything = physics | {"init_ctrl": np.zeros(_UPSTREAM_ACTUATORS)} | controller | fingers
    return {name: np.asarray(value) for name, value in everything.items()}


def from_snapshot(env: Env, episode: Episode, snapshot: Arrays) -> EnvState | None:
    """Return one row of state on the host, or None if the data has no snapshot."""
    if not {"init_qpos", "init_qvel", *_CONTROLLER.values()} <= snapshot.keys():
        return None
    cleared = ControllerState.cleared(1)
    try:
        qpos = snapshot["init_qpos"].reshape(1, env.model.nq)
        qvel = snapshot["init_qvel"].reshape(1, env.model.nv)
        warm_start = snapshot.get("init_qacc_warmstart", 0 * qvel).reshape(qvel.shape)
        memory = {name: snapshot[key].reshape(getattr(cleared, name).shape) for name, key in _CONTROLLER.items()}
    except ValueError as error:
        raise UserError(f"The snapshot of seed {episode.seed} does not fit {env.task.name}: {error}.") from error
    # The published snapshots have no finger targets, and all were taken at the warm-up's.
    usual = actions.finger_position(actions.standing_action(env.action_size)[actions.GRIPPERS])
    fingers = np.array([[snapshot.get(key, default).item() for key, default in zip(_FINGERS, usual, strict=True)]])
    state = env.restore(qpos, qvel, episode.mocap_pos[None], episode.lit[:1], np.uint32(episode.seed))
    physics = state.physics.replace(qacc_warmstart=warm_start)
    filled = state.replace(physics=physics, controller=cleared.replace(**memory), finger_targets=fingers)
    return jax.tree.map(lambda value, like: np.asarray(value, like.dtype)[0], filled, state)
