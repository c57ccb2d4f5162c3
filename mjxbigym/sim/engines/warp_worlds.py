"""What MuJoCo Warp keeps on a device for a scene: its model, its buffers and its captured graphs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import mujoco
import warp
from mujoco.mjx.third_party import mujoco_warp

from mjxbigym.sim.physics import substeps
from mjxbigym.sim.warp_runtime import capture


class Worlds:
    """A batch on Warp's current device. It is scratch space: every call loads the whole state."""

    def __init__(self, model: mujoco.MjModel, count: int, max_contacts: int, is_deterministic: bool):
        self._substeps = substeps(model)
        self._model = mujoco_warp.put_model(model)
        self._model.opt.warn_overflow = 0  # it is reported as a fault instead
        # Warp would loosen it to 1e-6, which takes the robot several times further from where C MuJoCo puts it.
        self._model.opt.tolerance.fill_(model.opt.tolerance)
        self._model.opt.deterministic = is_deterministic
        # All worlds share the contact buffer, which also holds the broad phase's candidate pairs. A contact takes
        # up to four constraint rows, and a joint up to two: its limit and its friction.
        rows = 4 * max_contacts + 2 * model.njnt
        self._data = mujoco_warp.make_data(model, count, naconmax=4 * max_contacts * count, njmax=rows)

    def load(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            warp.copy(getattr(self._data, name), array)

    def vary(self, **fields: Any) -> None:
        """Give each world its own values of these fields of the model. It must come before the first step."""
        for name, array in fields.items():
            if getattr(self._model, name).shape != array.shape:
                setattr(self._model, name, warp.empty(array.shape, array.dtype))
            warp.copy(getattr(self._model, name), array)

    def read(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            warp.copy(array, getattr(self._data, name))

    def step(self) -> None:
        """Take one control step. The overflow flags are those of all its substeps."""
        self._data.overflow.zero_()
        for _ in range(self._substeps):
            warp.capture_launch(self._substep)
        if self._model.nsensor:  # a step leaves the sensors at the state before it
            warp.capture_launch(self._sense)
        else:
            self.place()

    def place(self) -> None:
        warp.capture_launch(self._kinematics)

    @cached_property
    def _substep(self) -> warp.Graph:
        return self._capture(mujoco_warp.step)

    @cached_property
    def _sense(self) -> warp.Graph:
        return self._capture(mujoco_warp.forward)

    @cached_property
    def _kinematics(self) -> warp.Graph:
        return self._capture(mujoco_warp.kinematics)

    def _capture(self, stage: Callable[[mujoco_warp.Model, mujoco_warp.Data], None]) -> warp.Graph:
        return capture(lambda: stage(self._model, self._data))
