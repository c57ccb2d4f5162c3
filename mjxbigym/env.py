"""The batched environment: reset, step and observe."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxbigym import actions
from mjxbigym.devices import Devices
from mjxbigym.errors import UserError, check_choice, check_count
from mjxbigym.limits import FRAME_BYTES, Need, check_fit
from mjxbigym.protocol import HOLD_STEPS, IMAGE_SIZE, WARMUP_STEPS
from mjxbigym.sim import joints
from mjxbigym.sim.content import FixedScene
from mjxbigym.sim.engines import check_engine, choose_engine, choose_physics, make_engine
from mjxbigym.sim.pelvis import has_fallen
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering import (
    Camera,
    RobotCameras,
    Shots,
    check_renderer,
    choose_renderer,
    geom_colours,
    make_renderer,
)
from mjxbigym.sim.scene import SCENES, build_scene
from mjxbigym.state import EnvState
from mjxbigym.tasks import get_task
from mjxbigym.tasks.content import task_content
from mjxbigym.tasks.task import Task
from mjxbigym.types import Observation, select
from mjxbigym.wbc.controller import STANCE, STANDING_HEIGHT, control
from mjxbigym.wbc.weights import CONTROLLERS, Controller, load_controller

_ROAMING_LIMIT = 10.0  # m from the origin
_CONTACT_BYTES = 1000  # the least that an MJX engine keeps for a contact, with its rows of the constraint Jacobian


class Env:
    """`num_envs` copies of a task. It holds settings only; all that changes is in `EnvState`."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        engine: str,
        wbc: Controller,
        physics: str,
        max_contacts: int | None,
        blank_cameras: bool = False,
        devices: int = 1,
        scene: str = "simple",
        renderer: str = "auto",
    ):
        check_count("num_envs", num_envs)
        self.devices = Devices(devices)
        self.devices.check_shares("num_envs", num_envs)
        max_contacts = task.max_contacts if max_contacts is None else max_contacts
        check_count("max_contacts", max_contacts)
        self.task = task
        self.num_envs = num_envs
        self.wbc = wbc
        self.physics = physics
        self.scene = scene
        self.max_contacts = max_contacts
        self.model = build_scene(task.props, physics, task.touches, scene)
        self.engine_name, self.engine_reason = choose_engine(engine, physics, num_envs, scene)
        contacts = 0 if self.engine_name == "native" else num_envs * max_contacts * _CONTACT_BYTES
        images = num_envs * FRAME_BYTES
        check_fit(
            [
                Need("the environments' images", images / devices, "Lower num_envs."),
                Need("contacts", contacts / devices, "Lower max_contacts or num_envs."),
            ]
        )
        self.engine = make_engine(self.engine_name, self.model, max_contacts)
        self.renderer_name, self.blank_cameras = choose_renderer(renderer, self.model), blank_cameras
        self.renderer, self.cameras = make_renderer(self.renderer_name, self.model), RobotCameras(self.model)

        self.action_low, self.action_high = map(jnp.asarray, actions.action_ranges(task.torso_pitch))
        self.action_size = len(self.action_low)
        self.observed = np.r_[joints.WAIST[: 3 * task.torso_pitch], joints.ARMS_AND_FINGERS, joints.PELVIS_POSE]
        self.state_size = 2 * len(self.observed) + len(joints.SIDES) + len(joints.PELVIS_POSE)

        self._goal_met = jax.vmap(task.goal.bind(self.model))
        self._failed = jax.vmap((lambda _: False) if task.failure is None else task.failure.bind(self.model))
        self._lamps = [(self.model.geom(lamp.geom).id, jax.vmap(lamp.goal.bind(self.model))) for lamp in task.lamps]
        pinned = [self.model.joint(name) for name in task.pinned]
        self._pinned_qpos = np.array([joint.qposadr[0] for joint in pinned], int)
        self._pinned_qvel = np.array([joint.dofadr[0] for joint in pinned], int)
        # Compiled in parts: a plain Python loop is then fast too, and `reset` and `step` share the physics, which
        # takes MJX most of a minute to compile.
        self._simulate = jax.jit(self.devices.split(self._run_control_step))
        self._judge = jax.jit(self._apply_rules)
        self._pin, self._restore = jax.jit(self._hold_pinned_joints), jax.jit(self._place_recorded)
        self._end_warm_up = jax.jit(self._copy_and_place)
        self._observe = jax.jit(self._draw_and_sense)
        self._observe_slots = jax.jit(self._draw_and_sense_slots, static_argnames="size")
        self._clip = jax.jit(lambda action: jnp.where(jnp.isinf(action), action, jnp.clip(action, -1, 1)))
        self._to_physical = jax.jit(self.denormalize_action)
        self._fixed = FixedScene(self.model)

    @cached_property
    def task_content(self) -> dict[str, str]:
        return task_content(self.task, self.model, self.physics, self.scene)

    def settings(self, **changes: Any) -> dict[str, Any]:
        """The arguments that make an `Env` like this one but for `changes`, on one device."""
        kept = "task", "num_envs", "wbc", "physics", "max_contacts", "blank_cameras", "scene"
        chosen = {"engine": self.engine_name, "renderer": self.renderer_name}
        return {name: getattr(self, name) for name in kept} | chosen | changes

    @property
    def episode_bytes(self) -> int:
        """What the states and actions of the longest episode take."""
        return 4 * self.task.time_limit * (self.model.nq + self.model.nv + self.action_size)

    def check_model(self) -> None:
        if not self._fixed.is_intact():
            raise UserError(
                "env.model has been edited, which the physics and the cameras would not follow. Undo that, and change "
                "the scene through a task's props. For MuJoCo's own tools, edit copy.copy(env.model)."
            )

    def reset(self, seeds: Iterable[int]) -> EnvState:
        """Lay out one episode per seed, as upstream does, and run the warm-up. Layouts are drawn on the host."""
        seeds = list(seeds)
        if len(seeds) != self.num_envs:
            raise UserError(f"reset takes one seed per environment: {self.num_envs}, not {len(seeds)}.")
        return self.warm_up(seeds)

    def warm_up(self, seeds: Sequence[int]) -> EnvState:
        """`reset` for any number of seeds."""
        self.check_model()
        count = len(seeds)
        qpos, mocap_pos = (np.stack(part, dtype=np.float32) for part in zip(*map(self.lay_out, seeds), strict=True))
        # Of equal layouts, only the first warms up. The others sit it out as if they had ended, and then copy it.
        layouts = np.concatenate([qpos, mocap_pos.reshape(count, -1)], axis=1)
        _, first, kind = np.unique(layouts, axis=0, return_index=True, return_inverse=True)
        physics = Physics.unplaced(self.model, jnp.array(qpos), jnp.zeros((count, self.model.nv)), jnp.array(mocap_pos))
        state = EnvState.start(physics, len(self._lamps)).replace(terminated=first[kind] != np.arange(count))
        standing = np.tile(actions.standing_action(self.action_size), (count, 1))
        state, standing, pinned = self.devices.by_row(jax.device_put((state, standing, qpos)))
        for _ in range(WARMUP_STEPS):
            state = self._simulate(state, standing)
            state = self._pin(state, pinned) if self.task.pinned else state
        return self._end_warm_up(state, first[kind])

    def step(self, state: EnvState, action: ArrayLike) -> EnvState:
        """Advance by 20 ms under `action` [N, A], clipped to [-1, 1]. A finished episode stays as it ended.

        A non-finite action is refused. Under `jit`, where nothing can be raised, it ends that episode as a physics
        error.
        """
        self.check_model()
        action = jnp.asarray(action, jnp.float32)
        if action.shape != (len(state.steps), self.action_size):
            raise UserError(
                f"{self.task.name} takes actions of shape (num_envs, {self.action_size}) = "
                f"{(len(state.steps), self.action_size)}, not {action.shape}."
            )
        if not isinstance(action, jax.core.Tracer) and not np.isfinite(action).all():
            env, slot = np.argwhere(~np.isfinite(action))[0]
            raise UserError(f"Actions must be finite, but slot {slot} of environment {env} is {action[env, slot]}.")
        return self.drive(state, self._clip(action))

    def drive(self, state: EnvState, action: ArrayLike) -> EnvState:
        """`step`, with `action` neither checked nor clipped to [-1, 1]. The robot's own, wider, limits still hold."""
        return self._judge(self._simulate(state, self._to_physical(action)))

    def observe(self, state: EnvState, wanted: ArrayLike = True) -> Observation:
        """The three cameras and the proprioception of `state`. Pictures that are not `wanted` [N] are left black."""
        self.check_model()
        if (count := len(state.lit)) % self.devices.count or self.devices.count == 1:
            return self._observe(state.physics, state.lit, wanted)
        return self.observe_slots(state, np.arange(count), jnp.broadcast_to(wanted, count))

    def observe_slots(
        self, state: EnvState, slots: ArrayLike, wanted: ArrayLike, size: int = IMAGE_SIZE
    ) -> Observation:
        """`observe` for some rows of `state`, which the devices share out, with pictures of any `size`."""
        return self._observe_slots(state.physics, state.lit, slots, wanted, size)

    def restore(self, qpos: ArrayLike, qvel: ArrayLike, mocap_pos: ArrayLike, lit: ArrayLike) -> EnvState:
        """Any number of recorded states, ready to be observed. The controller and the counters start afresh."""
        return self._restore(*(jnp.asarray(part, jnp.float32) for part in (qpos, qvel, mocap_pos)), jnp.asarray(lit))

    def normalize_action(self, physical: ArrayLike) -> jax.Array:
        """Map physical actions [..., A] to the policy's, in which the demonstrations' ranges are [-1, 1]."""
        return actions.normalize(self._as_actions(physical), self.action_low, self.action_high)

    def denormalize_action(self, action: ArrayLike) -> jax.Array:
        return actions.denormalize(self._as_actions(action), self.action_low, self.action_high)

    def proprioception(self, qpos: actions.Array, qvel: actions.Array) -> jax.Array:
        """Upstream's state vector [N, D]. The pelvis pose is in it twice."""
        parts = (
            qpos[:, self.observed],
            qvel[:, self.observed],
            actions.gripper_state(qpos),
            qpos[:, joints.PELVIS_POSE],
        )
        return jnp.concatenate(parts, axis=1)

    def draw(
        self, physics: Physics, lit: jax.Array, cameras: Camera, height: int, width: int, wanted: ArrayLike = True
    ) -> jax.Array:
        """Pictures from `cameras` [N, C], as uint8 [N, C, height, width, 3]. Worlds not `wanted` [N] stay black."""
        shots = Shots.of_worlds(physics, self._colours(lit), cameras, jnp.broadcast_to(wanted, len(lit)))
        return self.renderer.draw(shots, height, width).reshape(len(lit), -1, height, width, 3)

    def lay_out(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """`qpos` and `mocap_pos` before the warm-up."""
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise UserError(f"A seed is a whole number from 0 to {2**32 - 1}, not {seed!r}.")
        layout, model = self.task.layout(np.random.RandomState(seed)), self.model
        qpos, mocap_pos = model.qpos0.copy(), model.body_pos[model.body_mocapid >= 0]
        x, y, yaw = layout.spawn
        qpos[joints.PELVIS_POSE], qpos[joints.LOWER_BODY] = (x, y, STANDING_HEIGHT, yaw), STANCE
        for name, value in layout.joints.items():
            qpos[model.joint(name).qposadr] = value
        for name, (position, orientation) in layout.poses.items():
            qpos[model.joint(name).qposadr + np.arange(7)] = *position, *orientation.as_quat(scalar_first=True)
        for name, position in layout.positions.items():
            mocap_pos[model.body(name).mocapid] = position
        return qpos, mocap_pos

    def _as_actions(self, values: ArrayLike) -> jax.Array:
        values = jnp.asarray(values, jnp.float32)
        if values.shape[-1:] != (self.action_size,):
            raise UserError(f"{self.task.name} has {self.action_size} action slots; got shape {values.shape}.")
        return values

    def _colours(self, lit: jax.Array) -> jax.Array:
        """Of every geom, [N, ngeom, 4]."""
        colours = jnp.tile(geom_colours(self.model), (len(lit), 1, 1))
        for (geom, _), lamp, is_lit in zip(self._lamps, self.task.lamps, lit.T, strict=True):
            colours = colours.at[:, geom, :3].set(
                jnp.where(is_lit[:, None], np.array(lamp.colour), colours[:, geom, :3])
            )
        return colours

    def _draw_and_sense(
        self, physics: Physics, lit: jax.Array, wanted: jax.Array, size: int = IMAGE_SIZE
    ) -> Observation:
        rgb = self.draw(physics, lit, self.cameras(physics), size, size, wanted & (not self.blank_cameras))
        return Observation(rgb, self.proprioception(physics.qpos, physics.qvel))

    def _draw_and_sense_slots(
        self, physics: Physics, lit: jax.Array, slots: jax.Array, wanted: jax.Array, size: int
    ) -> Observation:
        draw = self.devices.split(partial(self._draw_and_sense, size=size))
        return draw(*jax.tree.map(lambda rows: rows[slots], (physics, lit)), wanted)

    def _run_control_step(self, state: EnvState, physical: jax.Array) -> EnvState:
        """Run the controller, the physics and the lamps. A world that diverges keeps its last sound state."""
        active = ~state.done & ~state.unstable & jnp.isfinite(physical).all(1)
        command = actions.base_command(physical, self.task.torso_pitch)
        controller, lower_body = control(self.wbc.networks, state.controller, state.qpos, state.physics.qvel, command)
        fingers = actions.move_fingers(state.finger_targets, physical)
        physics, faults = self.engine.step(state.physics, actions.servo_targets(lower_body, physical, fingers), active)
        lit, changeable = state.lit, active
        for index, (_, is_met) in enumerate(self._lamps):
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

    def _place_recorded(self, qpos: jax.Array, qvel: jax.Array, mocap_pos: jax.Array, lit: jax.Array) -> EnvState:
        physics = self.engine.place(Physics.unplaced(self.model, qpos, qvel, mocap_pos))
        return EnvState.start(physics, len(self._lamps)).replace(lit=lit)

    def _copy_and_place(self, state: EnvState, sources: jax.Array) -> EnvState:
        state = jax.tree.map(lambda rows: rows[sources], state)
        physics = self.devices.split(self.engine.place)(state.physics)
        return self.devices.by_row(state.replace(physics=physics, fell=has_fallen(state.qpos)))

    def _hold_pinned_joints(self, state: EnvState, qpos: jax.Array) -> EnvState:
        qpos = state.qpos.at[:, self._pinned_qpos].set(qpos[:, self._pinned_qpos])
        return state.replace(
            physics=state.physics.replace(qpos=qpos, qvel=state.physics.qvel.at[:, self._pinned_qvel].set(0))
        )

    def _apply_rules(self, state: EnvState) -> EnvState:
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
            truncated=(state.steps + 1 >= self.task.time_limit) & ~terminated,
            fell=state.fell | has_fallen(state.qpos),
        )
        return select(state.done, state.replace(reward=jnp.zeros_like(state.reward)), judged)


def check_settings(
    engine: str, wbc: str, physics: str, max_contacts: int | None, scene: str = "simple", renderer: str = "auto"
) -> None:
    """What can be checked of a command's settings without starting a device."""
    check_engine(engine, choose_physics(physics, engine), scene)
    check_choice("wbc", wbc, CONTROLLERS)
    check_choice("scene", scene, SCENES)
    check_renderer(renderer, scene)
    if max_contacts is not None:
        check_count("max_contacts", max_contacts)
        if engine == "native":
            raise UserError("The native engine has no fixed buffers, so max_contacts does nothing. Leave it out.")


def make(
    task: str | Task,
    num_envs: int = 1,
    engine: str = "auto",
    wbc: str = "auto",
    physics: str = "auto",
    max_contacts: int | None = None,
    blank_cameras: bool = False,
    devices: int = 1,
    scene: str = "simple",
    renderer: str = "auto",
) -> Env:
    """Build a batch of environments for one of `TASKS`, or your own. See `docs/environment.md`."""
    task = task if isinstance(task, Task) else get_task(task)
    check_settings(engine, wbc, physics, max_contacts, scene, renderer)
    physics, controller = choose_physics(physics, engine), load_controller(wbc)
    return Env(task, num_envs, engine, controller, physics, max_contacts, blank_cameras, devices, scene, renderer)
