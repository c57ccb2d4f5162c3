"""Whether two parts of a scene touch. A part is a geom, or a body with all that is fixed or jointed to it."""

import mujoco
import numpy as np

from mjxbigym.errors import UserError, unknown_choice

Touch = tuple[str, str]  # the names of two parts

_COUNT_ONLY = (1, 0, 1)  # a contact sensor's data, reduction and slots: one number, of the contacts found


def add_touch_sensor(spec: mujoco.MjSpec, touch: Touch) -> None:
    first, second = (_kind_of(spec, part) for part in touch)
    spec.add_sensor(
        name=sensor_name(touch),
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=first,
        objname=touch[0],
        reftype=second,
        refname=touch[1],
        intprm=_COUNT_ONLY,
    )


def sensor_name(touch: Touch) -> str:
    return " touches ".join(touch)


def sensed_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms belong to each side of each sensor, bool [2, nsensor, ngeom]."""
    within = np.eye(model.nbody, dtype=bool)  # [body, its ancestors]
    for body in range(1, model.nbody):
        within[body] |= within[model.body_parentid[body]]
    kinds = np.stack([model.sensor_objtype, model.sensor_reftype])
    numbers = np.stack([model.sensor_objid, model.sensor_refid])
    is_geom = kinds == mujoco.mjtObj.mjOBJ_GEOM
    of_body = within[model.geom_bodyid].T[np.where(is_geom, 0, numbers)]
    return np.where(is_geom[..., None], numbers[..., None] == np.arange(model.ngeom), of_body)


def _kind_of(spec: mujoco.MjSpec, part: str) -> mujoco.mjtObj:
    if spec.geom(part) is not None:
        return mujoco.mjtObj.mjOBJ_GEOM
    if spec.body(part) is not None:
        return mujoco.mjtObj.mjOBJ_XBODY
    names = [element.name for element in (*spec.bodies, *spec.geoms) if element.name and "_link" not in element.name]
    raise UserError(unknown_choice("part", part, list(dict.fromkeys(names))))
