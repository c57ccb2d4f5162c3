"""Perturbations of an episode's look and physics. Each is drawn from the episode's seed, in compiled code."""

import math
import zlib
from collections.abc import Collection
from typing import cast

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.scipy.spatial.transform import Rotation

from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.sim import joints
from mjxbigym.sim.physics import ModelFields, Physics
from mjxbigym.sim.rendering import Camera, Light
from mjxbigym.sim.rendering.camera import apply, compose

VISUAL = ("lighting", "colours", "cameras")
PHYSICAL = ("dynamics", "pushes")
PERTURBATIONS = VISUAL + PHYSICAL

# Every draw is uniform between these bounds. Results are comparable only while they stay as they are.
_AMBIENT = (0.1, 0.5)  # usually 0.3
_OVERHEAD = (0.4, 1.4)  # usually 1
_COLOUR_SHIFT = 0.15  # either way, in each channel of each body
_MOUNT_SHIFT = 0.01  # m, along each axis of each camera
_MOUNT_TURN = math.radians(3)  # about each axis
_MASS_SCALE = (0.8, 1.2)  # of each body
_FRICTION_SCALE = (0.7, 1.3)  # of all surfaces together
_PUSH_SPEED = (0.1, 0.3)  # m/s, which the robot gains in a horizontal direction
_PUSH_WINDOW = 2 * CONTROL_HZ  # there is one push in each span of so many steps


class Perturbation:
    """The methods of a kind that was not chosen change nothing."""

    def __init__(self, model: mujoco.MjModel, kinds: Collection[str]):
        self._model = model
        self._kinds = kinds

    def light(self, physics: Physics) -> Light | None:
        if "lighting" not in self._kinds:
            return None
        return Light(_uniform(physics, "ambient", (), *_AMBIENT), _uniform(physics, "overhead", (), *_OVERHEAD))

    def recolour(self, physics: Physics, colours: jax.Array) -> jax.Array:
        """Shift `colours` [N, ngeom, 4]. The geoms of a body shift alike, and the floor stays as it is."""
        if "colours" not in self._kinds:
            return colours
        shifts = _uniform(physics, "colour", (self._model.nbody, 3), -_COLOUR_SHIFT, _COLOUR_SHIFT)
        is_floor = self._model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        shifted = colours[..., :3] + shifts[:, self._model.geom_bodyid] * ~is_floor[:, None]
        return colours.at[..., :3].set(jnp.clip(shifted, 0, 1))

    def remount(self, physics: Physics, cameras: Camera) -> Camera:
        """Move and turn the robot's `cameras` [N, C] on their mounts."""
        if "cameras" not in self._kinds:
            return cameras
        shape = cameras.position.shape[1:]
        shifts = _uniform(physics, "mount shift", shape, -_MOUNT_SHIFT, _MOUNT_SHIFT)
        turns = Rotation.from_rotvec(_uniform(physics, "mount turn", shape, -_MOUNT_TURN, _MOUNT_TURN)).as_matrix()
        position = cameras.position + apply(cameras.axes, shifts)
        return cameras.replace(position=position, axes=compose(cameras.axes, turns))

    def model_fields(self, physics: Physics) -> ModelFields | None:
        if "dynamics" not in self._kinds:
            return None
        model = self._model
        mass = _uniform(physics, "mass", (model.nbody,), *_MASS_SCALE)
        friction = _uniform(physics, "friction", (1, 1), *_FRICTION_SCALE)
        return ModelFields(mass * model.body_mass, mass[..., None] * model.body_inertia, friction * model.geom_friction)

    def push(self, physics: Physics, steps: jax.Array) -> Physics:
        """Push the robots whose push is due after these `steps` [N]. None is due at step 0, and so in a warm-up."""
        if "pushes" not in self._kinds:
            return physics
        window, step = jnp.divmod(steps, _PUSH_WINDOW)
        due = _uniform(physics, "push step", (), 1, _PUSH_WINDOW, window).astype(jnp.int32)
        heading = _uniform(physics, "push heading", (), 0, math.tau, window)
        speed = jnp.where(step == due, _uniform(physics, "push speed", (), *_PUSH_SPEED, window), 0)
        kick = speed[:, None] * jnp.stack([jnp.cos(heading), jnp.sin(heading)], axis=1)
        return physics.replace(qvel=physics.qvel.at[:, joints.PELVIS_POSITION[:2]].add(kick))


def _uniform(
    physics: Physics, name: str, shape: tuple[int, ...], low: float, high: float, number: jax.Array | int = 0
) -> jax.Array:
    """Draw [N, *shape] from each world's seed. Every `name`, and every `number` [N], has a stream of its own."""

    def of_world(seed: jax.Array, number: jax.Array) -> jax.Array:
        key = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), np.uint32(zlib.crc32(name.encode())))
        return jax.random.uniform(jax.random.fold_in(key, number), shape, jnp.float32, low, high)

    with jax.threefry_partitionable(True):  # the user's options must not change an episode
        return jax.vmap(of_world)(cast(jax.Array, physics.seed), jnp.broadcast_to(number, len(physics.qpos)))
