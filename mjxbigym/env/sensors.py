"""What a policy observes: camera images and the state vector."""

from functools import cached_property

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import actions
from mjxbigym.env.config import EnvConfig
from mjxbigym.env.perturbation import Perturbation
from mjxbigym.env.privileged import PrivilegedState
from mjxbigym.protocol import CAMERAS
from mjxbigym.sim import joints
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.rendering import Camera, Images, Renderer, RobotCameras, Shots, geom_colours, make_renderer
from mjxbigym.tasks.task import Task
from mjxbigym.types import Observation, ObservationSpec


class Sensors:
    def __init__(self, task: Task, model: mujoco.MjModel, config: EnvConfig, perturbation: Perturbation):
        self._perturbation = perturbation
        self._task = task
        self._model = model
        self._config = config
        self.nominal_cameras = RobotCameras(model)  # before any perturbation of their mounts
        self.privileged = PrivilegedState(model)
        self.joints = np.r_[joints.WAIST[: 3 * task.torso_pitch], joints.ARMS_AND_FINGERS, joints.PELVIS_POSE]
        self.proprioception_size = 2 * len(self.joints) + len(joints.SIDES) + len(joints.PELVIS_POSE)
        extra = len(self.privileged.names) * config.privileged
        self.spec = ObservationSpec(
            self.proprioception_size + extra, len(config.cameras), config.image_shape, config.depth, extra
        )

    @cached_property
    def renderer(self) -> Renderer:
        """It is made on first use, so an environment with no cameras loads none."""
        return make_renderer(self._config.renderer, self._model)

    def release(self) -> None:
        if "renderer" in vars(self):
            self.renderer.release()

    def cameras(self, physics: Physics) -> Camera:
        """Return all three of the robot's cameras [N, 3], whichever are observed."""
        return self._perturbation.remount(physics, self.nominal_cameras(physics))

    def observe(self, physics: Physics, lit: jax.Array, wanted: jax.Array) -> Observation:
        state = self.proprioception(physics.qpos, physics.qvel)
        if self._config.privileged:
            state = jnp.concatenate([state, self.privileged(physics)], axis=1)
        if self._config.blank_cameras or not self._config.cameras:
            return self.spec.zeros(len(state)).replace(state=state)
        chosen = np.array([CAMERAS.index(name) for name in self._config.cameras])
        cameras = jax.tree.map(lambda field: field[:, chosen], self.cameras(physics))
        rgb, depth = self.render(physics, lit, cameras, *self.spec.image_shape, wanted, self.spec.depth)
        return Observation(rgb, state, depth)

    def proprioception(self, qpos: actions.Array, qvel: actions.Array) -> jax.Array:
        """Upstream's state vector [N, D]. The pelvis pose is in it twice."""
        parts = qpos[:, self.joints], qvel[:, self.joints], actions.gripper_state(qpos), qpos[:, joints.PELVIS_POSE]
        return jnp.concatenate(parts, axis=1)

    def render(
        self,
        physics: Physics,
        lit: jax.Array,
        cameras: Camera,
        height: int,
        width: int,
        wanted: ArrayLike = True,
        depth: bool = False,
    ) -> Images:
        """Render `cameras` [N, C] as images [N, C, height, width, ...]. Worlds that are not `wanted` [N] get zeros."""
        colours = self._perturbation.recolour(physics, self._colours(lit))
        light = self._perturbation.light(physics)
        shots = Shots.of_worlds(physics, colours, cameras, jnp.broadcast_to(wanted, len(lit)), light)
        images = self.renderer.render(shots, height, width, depth)
        return jax.tree.map(lambda field: field.reshape(len(lit), -1, *field.shape[1:]), images)

    def _colours(self, lit: jax.Array) -> jax.Array:
        """The colour of every geom, [N, ngeom, 4]."""
        colours = jnp.tile(geom_colours(self._model), (len(lit), 1, 1))
        for lamp, is_lit in zip(self._task.lamps, lit.T, strict=True):
            geom = self._model.geom(lamp.geom).id
            colour = jnp.where(is_lit[:, None], np.array(lamp.colour), colours[:, geom, :3])
            colours = colours.at[:, geom, :3].set(colour)
        return colours
