"""A compiled scene by its content."""

import operator
import re
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxbigym.runtime.identity import array_digest, digest

# Every other array of the model counts. These hold names and paths, or follow from the rest by a search in which
# rounding breaks ties.
_LEFT_OUT = re.compile(
    r"^(_|name|bvh_|oct_|mesh_(graph|poly|hull|extrema))|_(pathadr|bvhadr|bvhnum|octadr|octnum|sameframe)$"
)


def scene_digest(model: mujoco.MjModel) -> str:
    """A digest of the whole model and its solver's options. It is the same on every processor."""
    arrays = {name: array for name, array in _arrays(model).items() if array.any()}
    # Where two moments are equal, the principal axes are arbitrary and the tensor is not.
    axes = Rotation.from_quat(arrays.pop("body_iquat"), scalar_first=True).as_matrix()
    arrays["body_inertia"] = axes * model.body_inertia[:, None] @ axes.transpose(0, 2, 1)
    options = {name: np.asarray(getattr(model.opt, name)).tolist() for name in dir(model.opt) if name[0] != "_"}
    return digest([{name: array_digest(array) for name, array in arrays.items()}, options], 16)


class FixedScene:
    """Notices an edit to a model that has already been compiled into other code.

    Meshes and textures are too large to compare at every step, so they are made read-only instead. Settings that only
    MuJoCo's viewer reads, such as `model.vis`, may change.
    """

    def __init__(self, model: mujoco.MjModel):
        self._model = model
        self._watched = []
        for name, array in _arrays(model).items():
            if name.startswith(("mesh_", "tex_")):
                array.flags.writeable = False
            elif array.size:
                self._watched.append(array.data)
        options = self._model.opt  # comparing two of these with == takes longer than all the rest
        self._watched += [array.data for array in _arrays(options).values()]
        names = [name for name in dir(options) if isinstance(getattr(options, name), int | float)]
        self._scalar_options = operator.attrgetter(*names)
        self._content = self._read()

    def is_intact(self) -> bool:
        return self._read() == self._content

    def _read(self) -> tuple[bytes, Any]:
        return b"".join(self._watched), self._scalar_options(self._model.opt)


def _arrays(model: mujoco.MjModel | mujoco.MjOption) -> dict[str, np.ndarray]:
    fields = {name: getattr(model, name) for name in dir(model) if not _LEFT_OUT.search(name)}
    return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
