"""MJX with the pure JAX backend: the engine for accelerators that Warp does not support."""

import copy

import jax
import jax.numpy as jnp
import mujoco
from mujoco import mjx

from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.sim.engines.mjx_jax_contacts import ContactFinder
from mjxbigym.sim.physics import Engine, Faults, ModelFields, Physics, diverged, substeps
from mjxbigym.sim.touches import sensed_geoms


class JaxEngine(Engine):
    on_host = False

    def __init__(self, model: mujoco.MjModel, max_contacts: int):
        self._substeps = substeps(model)
        self._sensed = sensed_geoms(model)
        model = copy.copy(model)
        # This backend refuses contact sensors on bodies, so they are blanked, and `_touching` does their work.
        model.sensor_objtype[:] = model.sensor_reftype[:] = mujoco.mjtObj.mjOBJ_UNKNOWN
        model.opt.tolerance = max(model.opt.tolerance, 1e-6)  # float32 seldom reaches less
        model.opt.ls_iterations = 10  # a batch pays for every one of them, needed or not
        self._model = mjx.put_model(model, impl="jax")
        self._contacts = ContactFinder(model, self._model, max_contacts)
        self._blank = self._contacts.blank_data()

    def step(
        self, physics: Physics, ctrl: jax.Array, active: jax.Array, fields: ModelFields | None = None
    ) -> tuple[Physics, Faults]:
        with jax.default_matmul_precision("highest"):
            if on_cpu():
                # One world at a time: a vectorised batch of 16 hung XLA's CPU runtime on two cores.
                return jax.lax.map(lambda world: self._step_world(*world), (physics, ctrl, fields))
            return jax.vmap(self._step_world)(physics, ctrl, fields)

    def place(self, physics: Physics) -> Physics:
        with jax.default_matmul_precision("highest"):
            return jax.vmap(lambda world: self._placed(world, world.touching))(physics)

    def _step_world(self, physics: Physics, ctrl: jax.Array, fields: ModelFields | None) -> tuple[Physics, Faults]:
        model = self._model if fields is None else self._model.replace(**fields._asdict())

        def substep(physics: Physics, _: None) -> tuple[Physics, Faults]:
            data, overflow = self._integrate(model, self._load(physics).replace(ctrl=ctrl))
            moved = physics.replace(qpos=data.qpos, qvel=data.qvel, qacc_warmstart=data.qacc_warmstart)
            return moved, Faults(diverged(data.qpos, data.qvel, data.qacc), overflow)

        physics, faults = jax.lax.scan(substep, physics, length=self._substeps)
        touching = self._touching(self._load(physics)) if self._sensed.size else physics.touching
        return self._placed(physics, touching), jax.tree.map(jnp.any, faults)

    def _load(self, physics: Physics) -> mjx.Data:
        return self._blank.replace(
            qpos=physics.qpos, qvel=physics.qvel, qacc_warmstart=physics.qacc_warmstart, mocap_pos=physics.mocap_pos
        )

    def _placed(self, physics: Physics, touching: jax.Array) -> Physics:
        """Bring the body poses up to date."""
        data = mjx.kinematics(self._model, self._load(physics))
        return physics.replace(qpos=data.qpos, xpos=data.xpos, xmat=data.xmat.reshape(-1, 3, 3), touching=touching)

    def _touching(self, data: mjx.Data) -> jax.Array:
        contact = self._contacts.collide(self._model, mjx.kinematics(self._model, data))[0]._impl.contact
        first, second = jnp.asarray(self._sensed)[:, :, contact.geom]  # each [sensor, contact, 2]
        return jnp.any((first & second[..., ::-1]).any(2) & (contact.dist <= 0), axis=1)

    def _integrate(self, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
        """`mjx.step` with our contact finder in place of `mjx.collision`, and no tendons or sensors."""
        for stage in (mjx.kinematics, mjx.com_pos, mjx.crb, mjx.factor_m):
            data = stage(model, data)
        data, overflow = self._contacts.collide(model, data)
        for stage in (
            mjx.make_constraint,
            mjx.transmission,
            mjx.fwd_velocity,
            mjx.fwd_actuation,
            mjx.fwd_acceleration,
            mjx.solve,
            mjx.implicit,
        ):
            data = stage(model, data)
        return data, overflow
