"""One control step of a task: the controller, the physics, the lamps and the rules. Every method is pure."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.env import actions
from mjxbigym.env.perturbation import Perturbation
from mjxbigym.env.state import EnvState
from mjxbigym.protocol import HOLD_STEPS
from mjxbigym.sim import joints
from mjxbigym.sim.pelvis import has_fallen
from mjxbigym.sim.physics import Engine, Physics
from mjxbigym.tasks.task import Task
from mjxbigym.types import select
from mjxbigym.wbc.controller import control
from mjxbigym.wbc.network import Networks

_ROAMING_LIMIT = 10.0  # m from the origin


class Dynamics:
    def __init__(
        self, task: Task, model: mujoco.MjModel, engine: Engine, networks: Networks, perturbation: Perturbation
    ):
        self._perturbation = perturbation
        self._task = task
        self._model = model
        self._engine = engine
        self._networks = networks
        self._goal_met = jax.vmap(task.goal.bind(model))
        self._failed = jax.vmap((lambda _: False) if task.failure is None else task.failure.bind(model))
        self._lamps = [jax.vmap(lamp.goal.bind(model)) for lamp in task.lamps]
        self._pinned_qpos = np.array([model.joint(name).qposadr[0] for name in task.pinned], int)
        self._pinned_qvel = np.array([model.joint(name).dofadr[0] for name in task.pinned], int)

    def at_layouts(self, qpos: jax.Array, mocap_pos: jax.Array, seed: jax.Array | None) -> EnvState:
        """Worlds at rest, before their warm-up."""
        qvel = jnp.zeros((len(qpos), self._model.nv))
        return EnvState.start(Physics.unplaced(self._model, qpos, qvel, mocap_pos).replace(seed=seed), len(self._lamps))

    def simulate(self, state: EnvState, physical: jax.Array) -> EnvState:
        """Run the controller, the physics and the lamps. A world that diverges keeps its last sound state."""
        active = ~state.done & ~state.unstable & jnp.isfinite(physical).all(1)
        command = actions.base_command(physical, self._task.torso_pitch)
        controller, lower_body = control(self._networks, state.controller, state.qpos, state.physics.qvel, command)
        fingers = actions.move_fingers(state.finger_targets, physical)
        ctrl = actions.servo_targets(lower_body, physical, fingers)
        pushed = self._perturbation.push(state.physics, state.steps)
        physics, faults = self._engine.step(pushed, ctrl, active, self._perturbation.model_fields(pushed))
        lit = state.lit
        changeable = active
        for index, is_met in enumerate(self._lamps):
            lit = lit.at[:, index].set(jnp.where(changeable, is_met(physics), lit[:, index]))
            changeable &= lit[:, index]
        overflows = state.overflows + faults.overflow
        moved = state.replace(
            physics=physics, controller=controller, finger_targets=fingers, lit=lit, overflows=overflows
        )
        # Even if the fault was already in the state given, nothing that is not finite may be observed.
        finite = jax.tree.map(lambda field: jnp.nan_to_num(field, posinf=0, neginf=0), state.physics)
        stopped = state.replace(physics=finite, unstable=state.unstable | ~state.done)
        return select(active & ~faults.unstable, moved, stopped)

    def pin(self, state: EnvState, layout_qpos: jax.Array) -> EnvState:
        """Put the task's pinned joints back where the layout had them. It follows each step of the warm-up."""
        qpos = state.qpos.at[:, self._pinned_qpos].set(layout_qpos[:, self._pinned_qpos])
        qvel = state.physics.qvel.at[:, self._pinned_qvel].set(0)
        return state.replace(physics=state.physics.replace(qpos=qpos, qvel=qvel))

    def end_warm_up(self, state: EnvState) -> EnvState:
        return state.replace(terminated=jnp.zeros_like(state.terminated), fell=has_fallen(state.qpos))

    def judge(self, state: EnvState) -> EnvState:
        """Count the step just taken: the hold, the reward, the fall and the ways to end."""
        held = jnp.where(self._goal_met(state.physics) & ~state.unstable, state.held + 1, 0)
        rewarded = held >= HOLD_STEPS
        strayed = jnp.linalg.norm(state.qpos[:, joints.PELVIS_POSITION], axis=1) > _ROAMING_LIMIT
        terminated = rewarded | self._failed(state.physics) | strayed | state.unstable
        judged = state.replace(
            steps=state.steps + 1,
            held=held,
            reward=rewarded.astype(jnp.float32),
            terminated=terminated,
            truncated=(state.steps + 1 >= self._task.time_limit) & ~terminated,
            fell=state.fell | has_fallen(state.qpos),
        )
        return select(state.done, state.replace(reward=jnp.zeros_like(state.reward)), judged)
