"""C MuJoCo on the host's cores, called from compiled code."""

import contextlib
import threading

import jax
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco.batch import Batch, SimulationError

from mjxbigym.sim.physics import Faults, Physics, substeps

_FULL_BUFFERS = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]


class NativeEngine:
    """Integrates in float64 within a control step. Its batches are scratch space: every call loads the whole state."""

    def __init__(self, model: mujoco.MjModel):
        self._model = model
        self._batches: dict[int, Batch] = {}
        # Touch sensors are read only after the constraint forces.
        self._last_stage = mujoco.mjtStage.mjSTAGE_ACC if model.nsensor else mujoco.mjtStage.mjSTAGE_POS
        self._lock = threading.Lock()  # XLA may run two callbacks at once
        # Warnings are reported as faults, so MuJoCo need not leave MUJOCO_LOG.TXT in the user's folder.
        log = mujoco.MjLogConfig.get()
        log.logto_file = False
        log.set()

    def step(self, physics: Physics, ctrl: jax.Array, active: jax.Array) -> tuple[Physics, Faults]:
        return jax.pure_callback(self._step, (physics, Faults(active, active)), physics, ctrl, active)

    def place(self, physics: Physics) -> Physics:
        return jax.pure_callback(self._place, physics, physics)

    def _step(self, physics: Physics, ctrl: jax.Array, active: jax.Array) -> tuple[Physics, Faults]:
        with self._lock:
            batch = self._load(physics)
            batch.ctrl = ctrl
            with contextlib.suppress(SimulationError):  # `status` says in which worlds; the others have stepped
                batch.step(np.asarray(active), substeps(self._model), self._last_stage)
            warned = batch.warning[:, :, 1] > 0
            overflow = warned[:, _FULL_BUFFERS].any(1)
            unstable = np.delete(warned, _FULL_BUFFERS, axis=1).any(1) | (batch.status != 0)
            return _read(batch, batch.sensordata > 0), Faults(unstable, overflow)

    def _place(self, physics: Physics) -> Physics:
        with self._lock:
            batch = self._load(physics)
            batch.forward(stage=mujoco.mjtStage.mjSTAGE_POS)
            return _read(batch, physics.touching)

    def _load(self, physics: Physics) -> Batch:
        size = len(physics.qpos)
        if size not in self._batches:
            self._batches[size] = Batch(self._model, size)
            for output in ("xpos", "xmat", "sensordata"):
                self._batches[size].bind(output)
        batch = self._batches[size]
        batch.warning[:] = 0
        batch.qpos, batch.qvel, batch.mocap_pos = physics.qpos, physics.qvel, physics.mocap_pos
        batch.qacc_warmstart = physics.qacc_warmstart
        return batch


def _read(batch: Batch, touching: ArrayLike) -> Physics:
    xmat = batch.xmat.reshape(batch.nsim, -1, 3, 3)
    fields = batch.qpos, batch.qvel, batch.qacc_warmstart, batch.mocap_pos, batch.xpos, xmat
    return Physics(*[*(field.astype(np.float32) for field in fields), np.asarray(touching)])
