"""MuJoCo Warp, as MJX ships it: the engine for large batches on NVIDIA cards. It also runs, slowly, on a CPU.

A control step is one call from JAX, which passes only the few arrays of `Physics`. The rest stays in Warp's memory.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import warp
from jax.scipy.spatial.transform import Rotation
from mujoco.mjx.third_party.mujoco_warp import OverflowType

from mjxbigym.sim.engines.warp_worlds import Worlds
from mjxbigym.sim.physics import Engine, Faults, ModelFields, Physics, diverged
from mjxbigym.sim.warp_runtime import UNCAPTURED, Buffers, buffers

# The other flags report a solver or a collision query that stopped at its limit, which C MuJoCo also accepts.
_FULL_BUFFERS = int(
    OverflowType.NEFC | OverflowType.NJMAX_NNZ | OverflowType.BROADPHASE | OverflowType.NARROWPHASE | OverflowType.CCD
)


class WarpEngine(Engine):
    on_host = False

    def __init__(self, model: mujoco.MjModel, max_contacts: int):
        self._buffers = Buffers(self, partial(Worlds, model, max_contacts=max_contacts, is_deterministic=False))

    def step(
        self, physics: Physics, ctrl: jax.Array, active: jax.Array, fields: ModelFields | None = None
    ) -> tuple[Physics, Faults]:
        shapes = {"xpos": physics.xpos.shape[:2], "xquat": physics.xpos.shape[:2], "qacc": physics.qvel.shape}
        shapes |= {"sensordata": physics.touching.shape, "overflow": ctrl.shape[:1]}
        state = physics.qpos, physics.qvel, physics.qacc_warmstart
        fields = fields or ModelFields(*(jnp.zeros((len(ctrl), 0, *width)) for width in ((), (3,), (3,))))
        qpos, qvel, qacc_warmstart, xpos, xquat, qacc, sensordata, flags = _step(
            self._buffers.number, *fields, physics.mocap_pos, ctrl, *state, output_dims=shapes
        )
        unstable = jax.vmap(diverged)(qpos, qvel, qacc) | (flags & int(OverflowType.BADQACC) != 0)
        stepped = Physics(
            qpos, qvel, qacc_warmstart, physics.mocap_pos, xpos, _matrices(xquat), sensordata > 0, physics.seed
        )
        return stepped, Faults(unstable, flags & _FULL_BUFFERS != 0)

    def place(self, physics: Physics) -> Physics:
        xpos, xquat = _place(self._buffers.number, physics.mocap_pos, physics.qpos, output_dims=physics.xpos.shape[:2])
        return physics.replace(xpos=xpos, xmat=_matrices(xquat))

    def repeat_exactly(self) -> None:
        self._buffers.release()
        self._buffers.make = partial(self._buffers.make, is_deterministic=True)

    def release(self) -> None:
        self._buffers.release()


def _matrices(quaternions: jax.Array) -> jax.Array:
    """MuJoCo puts a quaternion's scalar first, and SciPy last."""
    return Rotation.from_quat(jnp.roll(quaternions, -1, axis=-1)).as_matrix()


def _worlds(scene: int, rows: Any) -> Worlds:
    return buffers(scene).of_shape(len(rows))


def _step_worlds(
    scene: int,
    body_mass: warp.array2d[float],
    body_inertia: warp.array2d[warp.vec3],
    geom_friction: warp.array2d[warp.vec3],
    mocap_pos: warp.array2d[warp.vec3],
    ctrl: warp.array2d[float],
    qpos: warp.array2d[float],
    qvel: warp.array2d[float],
    qacc_warmstart: warp.array2d[float],
    xpos: warp.array2d[warp.vec3],
    xquat: warp.array2d[warp.quat],
    qacc: warp.array2d[float],
    sensordata: warp.array2d[float],
    overflow: warp.array[int],
) -> None:
    worlds = _worlds(scene, qpos)
    if body_mass.size:
        worlds.vary(body_mass=body_mass, body_inertia=body_inertia, geom_friction=geom_friction)
    state = {"qpos": qpos, "qvel": qvel, "qacc_warmstart": qacc_warmstart}
    worlds.load(mocap_pos=mocap_pos, ctrl=ctrl, **state)
    worlds.step()
    worlds.read(xpos=xpos, xquat=xquat, qacc=qacc, sensordata=sensordata, overflow=overflow, **state)


def _place_worlds(
    scene: int,
    mocap_pos: warp.array2d[warp.vec3],
    qpos: warp.array2d[float],
    xpos: warp.array2d[warp.vec3],
    xquat: warp.array2d[warp.quat],
) -> None:
    worlds = _worlds(scene, qpos)
    worlds.load(mocap_pos=mocap_pos, qpos=qpos)
    worlds.place()
    worlds.read(xpos=xpos, xquat=xquat)


_step = warp.jax_callable(_step_worlds, 8, UNCAPTURED, in_out_argnames=["qpos", "qvel", "qacc_warmstart"])
_place = warp.jax_callable(_place_worlds, 2, UNCAPTURED)
