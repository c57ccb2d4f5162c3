"""C MuJoCo on the host's cores, called from compiled code."""

import contextlib
import threading

import jax
import jax.numpy as jnp
import joblib
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from mjxbigym.sim.physics import Engine, Faults, ModelFields, Physics, substeps

_FULL_BUFFERS = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]


class NativeEngine(Engine):
    """Integrates in float64 within a control step. Its batches are scratch space: every call loads the whole state."""

    on_host = True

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

    def step(
        self, physics: Physics, ctrl: jax.Array, active: jax.Array, fields: ModelFields | None = None
    ) -> tuple[Physics, Faults]:
        shapes = physics.replace(seed=None), Faults(active, active)
        stepped, faults = jax.pure_callback(self._step, shapes, _pack(physics, ctrl, active), fields)
        return stepped.replace(seed=physics.seed), faults

    def place(self, physics: Physics) -> Physics:
        placed = jax.pure_callback(self._place, physics.replace(seed=None), _pack(physics))
        return physics.replace(xpos=placed.xpos, xmat=placed.xmat)

    def release(self) -> None:
        with self._lock:
            self._batches.clear()

    def _step(self, packed: jax.Array, fields: ModelFields | None) -> tuple[Physics, Faults]:
        with self._lock:
            batch, rest = self._load(np.asarray(packed))
            batch.ctrl = rest[:, :-1]
            if fields is not None:
                self._vary(batch, fields)
            with contextlib.suppress(SimulationError):  # `status` says in which worlds; the others have stepped
                batch.step(rest[:, -1] > 0, substeps(self._model), self._last_stage)
            warned = batch.warning[:, :, 1] > 0
            overflow = warned[:, _FULL_BUFFERS].any(1)
            unstable = np.delete(warned, _FULL_BUFFERS, axis=1).any(1) | (batch.status != 0)
            return _read(batch), Faults(unstable, overflow)

    def _place(self, packed: jax.Array) -> Physics:
        with self._lock:
            batch, _ = self._load(np.asarray(packed))
            batch.forward(stage=mujoco.mjtStage.mjSTAGE_POS)
            return _read(batch)

    def _vary(self, batch: Batch, fields: ModelFields) -> None:
        """As on the other engines, the softness of constraints stays that of the model's own masses."""
        for name, values in fields._asdict().items():
            batch.expand(name)[:] = values
        # For a loose object, MuJoCo does not compute the mass matrix but reads its diagonal from here.
        model = self._model
        scales = batch.expand("body_mass")[:, model.dof_bodyid] / model.body_mass[model.dof_bodyid].clip(
            mujoco.mjMINVAL
        )
        batch.expand("dof_M0")[:] = model.dof_armature + scales * (model.dof_M0 - model.dof_armature)

    def _load(self, packed: np.ndarray) -> tuple[Batch, np.ndarray]:
        """Returns also the columns that follow the state."""
        size = len(packed)
        model = self._model
        if size not in self._batches:
            # MuJoCo would take every core of the machine, even of a node that the job has only a share of.
            self._batches[size] = Batch(model, size, min(size, joblib.cpu_count()))
            for output in ("xpos", "xmat", "sensordata"):
                self._batches[size].bind(output)
        batch = self._batches[size]
        batch.warning[:] = 0
        ends = np.cumsum([model.nq, model.nv, model.nv, 3 * model.nmocap])
        batch.qpos, batch.qvel, batch.qacc_warmstart, mocap_pos, rest = np.split(packed, ends, axis=1)
        batch.mocap_pos = mocap_pos.reshape(size, model.nmocap, 3)
        return batch, rest


def _pack(physics: Physics, *more: jax.Array) -> jax.Array:
    """Pack the arrays into one row per world. A callback pays for each array that it takes, however small."""
    parts = physics.qpos, physics.qvel, physics.qacc_warmstart, physics.mocap_pos, *more
    return jnp.concatenate([jnp.reshape(part, (len(part), -1)) for part in parts], axis=1, dtype=jnp.float32)


def _read(batch: Batch) -> Physics:
    xmat = batch.xmat.reshape(batch.nsim, -1, 3, 3)
    fields = batch.qpos, batch.qvel, batch.qacc_warmstart, batch.mocap_pos, batch.xpos, xmat
    return Physics(*[*(field.astype(np.float32) for field in fields), batch.sensordata > 0])
