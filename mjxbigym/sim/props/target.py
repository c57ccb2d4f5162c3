"""The sphere that the reach tasks aim for."""

import mujoco

from mjxbigym.sim.shapes import GHOST, Colour, add_geom, new_spec

TARGET_RADIUS = 0.05


def target(colour: Colour) -> mujoco.MjSpec:
    """An untouchable sphere, body and geom `sphere`, that each layout moves."""
    spec = new_spec()
    body = spec.worldbody.add_body(name="sphere", mocap=True)
    add_geom(body, GHOST, colour, name="sphere", type=mujoco.mjtGeom.mjGEOM_SPHERE, size=(TARGET_RADIUS, 0, 0))
    return spec
