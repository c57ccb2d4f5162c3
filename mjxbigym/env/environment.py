"""The batched environment: reset, step and observe."""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import chex
import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import actions
from mjxbigym.env.config import EnvConfig
from mjxbigym.env.dynamics import Dynamics
from mjxbigym.env.perturbation import Perturbation
from mjxbigym.env.sensors import Sensors
from mjxbigym.env.state import EnvState
from mjxbigym.errors import UserError, check_count
from mjxbigym.protocol import WARMUP_STEPS
from mjxbigym.runtime.devices import Devices, check_not_forked
from mjxbigym.runtime.limits import Need, check_fit
from mjxbigym.runtime.tracing import default_options, vmap_as_one_batch
from mjxbigym.sim import joints
from mjxbigym.sim.content import FixedScene
from mjxbigym.sim.engines import choose_engine, choose_physics, make_engine
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering import choose_renderer
from mjxbigym.sim.scene import build_scene
from mjxbigym.tasks import TASKS, get_task
from mjxbigym.tasks.content import task_content
from mjxbigym.tasks.task import Task
from mjxbigym.types import Observation, take
from mjxbigym.wbc.controller import STANCE, STANDING_HEIGHT
from mjxbigym.wbc.weights import Controller, load_controller

_CONTACT_BYTES = 1000  # the least that an MJX engine keeps for a contact, with its rows of the constraint Jacobian


class Layouts(NamedTuple):
    """What N episodes start from, before their warm-up."""

    qpos: Any  # float32 [N, nq]
    mocap_pos: Any  # float32 [N, nmocap, 3]
    seed: Any  # uint32 [N] if they are perturbed, and otherwise None

    def contents(self) -> list[str]:
        """Return a key for each. Episodes with equal keys have equal starts."""
        return [b"".join(row.tobytes() for row in rows).hex() for rows in zip(*jax.tree.leaves(self), strict=True)]


class Env:
    """`num_envs` copies of a task. It holds settings only, and all that changes is in `EnvState`."""

    @default_options()
    def __init__(
        self, task: str | Task, num_envs: int, config: EnvConfig, devices: int = 1, wbc: Controller | None = None
    ):
        """`wbc` is the controller that `config` names, if it has been loaded already."""
        check_not_forked()
        check_count("num_envs", num_envs)
        self.task = task = get_task(task)
        self.num_envs = num_envs
        self.devices = Devices(devices)
        self.devices.check_shares("num_envs", num_envs)
        self.wbc = wbc or load_controller(config.wbc)
        physics = choose_physics(config.physics, config.engine)
        self.model = build_scene(task.props, physics, task.touches, config.scene)
        engine, self.engine_reason = choose_engine(config.engine, physics, num_envs, config.scene)
        renderer = choose_renderer(config.renderer, self.model) if config.cameras else config.renderer
        self.config = EnvConfig.of(vars(config), engine=engine, wbc=self.wbc.name, physics=physics, renderer=renderer)
        self.max_contacts = config.max_contacts or task.max_contacts

        perturbation = Perturbation(self.model, config.perturbations)
        self.sensors = Sensors(task, self.model, self.config, perturbation)
        self.spec = self.sensors.spec
        self.state_size = self.spec.state_size
        self.privileged_names = self.sensors.privileged.names
        self.action_low, self.action_high = map(jnp.asarray, actions.action_ranges(task.torso_pitch))
        self.action_size = len(self.action_low)
        self._check_memory()
        self.engine = make_engine(engine, self.model, self.max_contacts)
        self.dynamics = Dynamics(task, self.model, self.engine, self.wbc.networks, perturbation)
        # A renderer that cannot start should say so now.
        self.renderer_edition = self.sensors.renderer.edition if config.cameras else "none"
        self._fixed = FixedScene(self.model)

        # These are compiled apart, so that a plain Python loop is fast too. `reset` and `step` then also share the
        # physics, which takes MJX most of a minute to compile.
        self.simulate = jax.jit(vmap_as_one_batch(self.devices.split(self.dynamics.simulate)))
        self._judge = jax.jit(self.dynamics.judge)
        self._pin = jax.jit(self.dynamics.pin)
        self._place = vmap_as_one_batch(self.engine.place)
        self._end_warm_up = jax.jit(self._copy_and_place)
        self._restore = jax.jit(self._place_recorded)
        self._observe = jax.jit(self._observe_on_devices)
        self._to_physical = jax.jit(self.denormalize_action)

    def replace(self, task: Task | None = None, num_envs: int | None = None, **changes: Any) -> "Env":
        """Return an environment like this one but for these changes, on one device."""
        config = EnvConfig.of(vars(self.config), **changes)
        return Env(task or self.task, num_envs or self.num_envs, config, wbc=self.wbc)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings. A built-in task goes by its name, and any other with its code."""
        task = self.task.name if TASKS.get(self.task.name) is self.task else self.task
        wbc = replace(self.wbc, networks=jax.device_get(self.wbc.networks))
        return _unpickle, (cloudpickle.dumps((task, self.num_envs, self.config, self.devices.count, wbc)),)

    @cached_property
    @default_options()
    def task_content(self) -> dict[str, str]:
        return task_content(self.task, self.model, self.config.physics, self.config.scene)

    @property
    def episode_bytes(self) -> int:
        """What the states and actions of the longest episode take."""
        return 4 * self.task.time_limit * (self.model.nq + self.model.nv + self.action_size)

    def check_usable(self) -> None:
        check_not_forked()
        if not self._fixed.is_intact():
            raise UserError(
                "env.model has been edited, which the physics and the cameras would not follow. Undo that, and change "
                "the scene through a task's props. For MuJoCo's own tools, edit copy.copy(env.model)."
            )

    def reset(self, seeds: int | Iterable[int] | ArrayLike) -> EnvState:
        """Lay out one episode per seed, as upstream does, and run the warm-up. One integer gives slot i `seeds` + i."""
        if _is_traced(seeds):
            raise UserError("reset draws layouts on the host, so it cannot be traced. Use mjxbigym.make_autoreset.")
        given: Any = np.asarray(seeds).tolist() if isinstance(seeds, jax.Array | np.ndarray | np.generic) else seeds
        if not isinstance(given, Iterable):
            self.lay_out(given)
            given = range(given, given + self.num_envs)
        if len(given := list(given)) != self.num_envs:
            raise UserError(f"reset takes one seed per environment: {self.num_envs}, not {len(given)}.")
        return self.warm_up(given)

    @default_options()
    def warm_up(self, seeds: Sequence[int]) -> EnvState:
        """`reset` for any number of seeds."""
        self.check_usable()
        count = len(seeds)
        layouts = self.layouts(seeds)
        # Of equal layouts, only the first warms up. The others sit it out as if they had ended, and then copy it.
        _, first, kind = np.unique(layouts.contents(), return_index=True, return_inverse=True)
        state = self.dynamics.at_layouts(*jax.tree.map(jnp.array, layouts))
        state = state.replace(terminated=first[kind] != np.arange(count))
        standing = np.tile(actions.standing_action(self.action_size), (count, 1))
        state, standing, pinned = self.devices.by_row(jax.device_put((state, standing, layouts.qpos)))
        for _ in range(WARMUP_STEPS):
            state = self.simulate(state, standing)
            state = self._pin(state, pinned) if self.task.pinned else state
        return self._end_warm_up(state, first[kind])

    def step(self, state: EnvState, action: ArrayLike) -> EnvState:
        """Advance by 20 ms under `action` [N, A], clipped to [-1, 1]. A finished episode stays as it ended."""
        return self.drive(state, self.accept(state, action))

    def accept(self, state: EnvState, action: ArrayLike) -> ArrayLike:
        """Check and clip an action for `state`.

        One that is not finite is refused. Under `jit`, where nothing can be raised, it ends that episode as a physics
        error.
        """
        self._check_state(state)
        is_traced = _is_traced(action)
        values: Any = _clip_finite(action) if is_traced else np.asarray(action, np.float32)
        if values.shape != (len(state.steps), self.action_size):
            raise UserError(
                f"{self.task.name} takes actions of shape (num_envs, {self.action_size}) = "
                f"{(len(state.steps), self.action_size)}, not {values.shape}."
            )
        if is_traced:
            return values
        if not np.isfinite(values).all():
            env, slot = np.argwhere(~np.isfinite(values))[0]
            raise UserError(f"Actions must be finite, but slot {slot} of environment {env} is {values[env, slot]}.")
        return values.clip(-1, 1)

    @default_options()
    def drive(self, state: EnvState, action: ArrayLike) -> EnvState:
        """`step`, with `action` neither checked nor clipped to [-1, 1]. The robot's own, wider, limits still hold."""
        return self._judge(self.simulate(state, self._to_physical(action)))

    @default_options()
    def observe(self, state: EnvState, wanted: ArrayLike = True) -> Observation:
        """Return the images and the state vector. Images that are not `wanted` [N] are left black."""
        self._check_state(state)
        return self._observe(state.physics, state.lit, wanted)

    @default_options()
    def privileged(self, state: EnvState) -> jax.Array:
        """Return the poses and joints of the props and the hands' poses, float32 [N, P], as `privileged_names` says."""
        return self.sensors.privileged(state.physics)

    @default_options()
    def progress(self, state: EnvState) -> dict[str, jax.Array]:
        """Return whether each term of the goal is met, by name, as bool [N]. The goal is met when all of them are."""
        return {name: jax.vmap(term.bind(self.model))(state.physics) for name, term in self.task.goal.terms.items()}

    def terms_met(self, state: EnvState) -> jax.Array:
        """Return `progress` as one array [N, terms]."""
        return jnp.stack(list(self.progress(state).values()), axis=1)

    @default_options()
    def restore(
        self, qpos: ArrayLike, qvel: ArrayLike, mocap_pos: ArrayLike, lit: ArrayLike, seed: ArrayLike = 0
    ) -> EnvState:
        """Make any number of recorded states ready to be observed. The controller and the counters start afresh.

        They are perturbed as the episode of this `seed` is.
        """
        world = (jnp.asarray(part, jnp.float32) for part in (qpos, qvel, mocap_pos))
        return self._restore(*world, jnp.asarray(lit), jnp.asarray(seed, jnp.uint32))

    @default_options()
    def normalize_action(self, physical: ArrayLike) -> jax.Array:
        """Map physical actions [..., A] to the policy's, in which the demonstrations' ranges are [-1, 1]."""
        return actions.normalize(self._as_actions(physical), self.action_low, self.action_high)

    @default_options()
    def denormalize_action(self, action: ArrayLike) -> jax.Array:
        return actions.denormalize(self._as_actions(action), self.action_low, self.action_high)

    def layouts(self, seeds: Sequence[int] | np.ndarray) -> Layouts:
        """`lay_out` for each seed, stacked, in float32."""
        qpos, mocap_pos = zip(*map(self.lay_out, seeds), strict=True)
        seed = np.array(seeds, np.uint32) if self.config.perturbations else None
        return Layouts(np.array(qpos, np.float32), np.array(mocap_pos, np.float32), seed)

    def lay_out(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `qpos` and `mocap_pos` before the warm-up."""
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise UserError(f"A seed is a whole number from 0 to {2**32 - 1}, not {seed!r}.")
        model = self.model
        layout = self.task.layout(np.random.RandomState(seed))
        qpos = model.qpos0.copy()
        mocap_pos = model.body_pos[model.body_mocapid >= 0]
        x, y, yaw = layout.spawn
        qpos[joints.PELVIS_POSE] = x, y, STANDING_HEIGHT, yaw
        qpos[joints.LOWER_BODY] = STANCE
        for name, value in layout.joints.items():
            qpos[model.joint(name).qposadr] = value
        for name, (position, orientation) in layout.poses.items():
            qpos[model.joint(name).qposadr + np.arange(7)] = *position, *orientation.as_quat(scalar_first=True)
        for name, position in layout.positions.items():
            mocap_pos[model.body(name).mocapid] = position
        return qpos, mocap_pos

    @cached_property
    def has_one_layout(self) -> bool:
        """Whether all seeds give the same start, as far as a hundred of them show."""
        return len(set(self.layouts(range(100)).contents())) == 1

    def _check_state(self, state: EnvState) -> None:
        self.check_usable()
        chex.assert_rank(state.steps, 1, custom_message="A state with more than one batch axis needs jax.vmap.")

    def _check_memory(self) -> None:
        share = self.num_envs / self.devices.count
        contacts = 0 if self.config.engine == "native" else self.max_contacts * _CONTACT_BYTES
        observations = Need("the environments' images", share * self.spec.bytes, "Lower num_envs.")
        check_fit([observations, Need("contacts", share * contacts, "Lower max_contacts or num_envs.")])

    def _as_actions(self, values: ArrayLike) -> jax.Array:
        values = jnp.asarray(values, jnp.float32)
        if values.shape[-1:] != (self.action_size,):
            raise UserError(f"{self.task.name} has {self.action_size} action slots; got shape {values.shape}.")
        return values

    def _observe_on_devices(self, physics: Physics, lit: jax.Array, wanted: jax.Array) -> Observation:
        observe = self.sensors.observe if len(lit) % self.devices.count else self.devices.split(self.sensors.observe)
        return vmap_as_one_batch(observe)(physics, lit, jnp.broadcast_to(wanted, len(lit)))

    def _place_recorded(
        self, qpos: jax.Array, qvel: jax.Array, mocap_pos: jax.Array, lit: jax.Array, seed: jax.Array
    ) -> EnvState:
        physics = self._place(Physics.unplaced(self.model, qpos, qvel, mocap_pos))
        if self.config.perturbations:
            physics = physics.replace(seed=jnp.broadcast_to(seed, len(qpos)))
        return EnvState.start(physics, len(self.task.lamps)).replace(lit=lit)

    def _copy_and_place(self, state: EnvState, sources: jax.Array) -> EnvState:
        state = self.dynamics.end_warm_up(take(state, sources))
        return self.devices.by_row(state.replace(physics=self.devices.split(self._place)(state.physics)))


def _is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@default_options()
def _clip_finite(action: ArrayLike) -> jax.Array:
    action = jnp.asarray(action, jnp.float32)
    return jnp.where(jnp.isinf(action), action, jnp.clip(action, -1, 1))


def _unpickle(arguments: bytes) -> Env:
    return Env(*pickle.loads(arguments))


def make(task: str | Task, num_envs: int = 1, *ordered: Any, devices: int = 1, **settings: Any) -> Env:
    """Build a batch of environments for one of `TASKS`, or your own. See `docs/environment.md`.

    The other arguments are the fields of `EnvConfig`, in order or by name.
    """
    names = (setting.name for setting in fields(EnvConfig))
    return Env(task, num_envs, EnvConfig.of({}, **dict(zip(names, ordered, strict=False)), **settings), devices)
