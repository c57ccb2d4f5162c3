"""MJX with the MuJoCo Warp backend: the engine for NVIDIA cards. It also runs, slowly, on a CPU."""

import jax
import jax.numpy as jnp
import mujoco
import warp
from mujoco import mjx
from mujoco.mjx.third_party.mujoco_warp import OverflowType
from mujoco.mjx.warp.types import GraphMode

from mjxbigym.sim.engines import mjx_data
from mjxbigym.sim.physics import Faults, Physics, substeps

# The other flags report a solver or a collision query that stopped at its limit, which C MuJoCo also accepts.
_FULL_BUFFERS = int(
    OverflowType.NEFC | OverflowType.NJMAX_NNZ | OverflowType.BROADPHASE | OverflowType.NARROWPHASE | OverflowType.CCD
)


class WarpEngine:
    on_host = False

    def __init__(self, model: mujoco.MjModel, max_contacts: int):
        warp.config.log_level = warp.LOG_WARNING
        self._host_model = model
        self._max_contacts = max_contacts
        # XLA moves buffers between calls. Staging keeps Warp from capturing its CUDA graph anew each time.
        graph_mode = None if jax.default_backend() == "cpu" else GraphMode.WARP_STAGED
        device_model = mjx.put_model(model, impl="warp", graph_mode=graph_mode)
        device_model = device_model.tree_replace({"opt._impl.warn_overflow": 0})  # reported as a fault instead
        if model.nsensor:
            # MJX hands these bit masks of sensor types to JAX as int32, and a contact sensor is bit 42. They only let
            # Warp skip work, so they can say that no type is sure to occur and that any may.
            masks = {"_impl.sensor_plain_types": 0, "_impl.sensor_maybe_plain_types": -1}
            device_model = device_model.tree_replace(masks)
        self._model = device_model

    def step(self, physics: Physics, ctrl: jax.Array, active: jax.Array) -> tuple[Physics, Faults]:
        blank = self._blank(len(ctrl))

        def step_world(physics: Physics, ctrl: jax.Array) -> tuple[Physics, Faults]:
            data = mjx_data.load(blank, physics).replace(ctrl=ctrl)
            data = jax.lax.fori_loop(0, substeps(self._host_model), lambda _, data: mjx.step(self._model, data), data)
            if self._host_model.nsensor:  # a step leaves the sensors at the state before it
                data = mjx.forward(self._model, data)
            flags = jnp.reshape(data._impl.overflow, ())  # accumulated over the substeps
            faults = Faults(mjx_data.diverged(data), flags & _FULL_BUFFERS != 0)
            return mjx_data.read(self._model, data, data.sensordata > 0), faults

        return jax.vmap(step_world)(physics, ctrl)

    def place(self, physics: Physics) -> Physics:
        return mjx_data.place(self._model, self._blank(1), physics)  # no contacts are needed

    def _blank(self, worlds: int) -> mjx.Data:
        # All worlds share the contact buffer, which also holds the broad phase's candidate pairs. A contact takes
        # up to four constraint rows, and a joint up to two: its limit and its friction.
        rows = 4 * self._max_contacts + 2 * self._host_model.njnt
        with jax.ensure_compile_time_eval():
            return mjx.make_data(self._host_model, impl="warp", naconmax=4 * self._max_contacts * worlds, njmax=rows)
