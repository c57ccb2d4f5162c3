"""The table, and the plain things that stand on it."""

import mujoco
import numpy as np

from mjxbigym.sim.props.loose import loose_object, loose_surface
from mjxbigym.sim.props.originals import stand_for
from mjxbigym.sim.shapes import GHOST, Surface, about, add_box, add_capsule, grey, new_spec

DRAINER_SLOTS = np.array([(0, 0.105 - 0.042 * slot, 0.15) for slot in range(6)])  # above the gaps between its pegs
BOX_HALF = (0.125, 0.1, 0.06)


def table() -> mujoco.MjSpec:
    """The origin is on the floor under the middle of the top, which is at z = 0.95. The upstand is at +y."""
    spec = new_spec()
    body = spec.worldbody.add_body()
    top = (0.41, 0.41, 0.4)
    add_box(body, Surface(), top, about(0, 0.6), about(0, 0.3), (0.89, 0.95))
    add_box(body, Surface(), top, about(0, 0.6), (0.28, 0.3), (0.95, 1.01))
    for x in (-0.563, 0.563):
        for y in (-0.232, 0.232):
            add_box(body, Surface(), grey(0.56), about(x, 0.0182), about(y, 0.0182), (0, 0.89))
    stand_for(body, "table/table.xml")
    return spec


def drainer() -> mujoco.MjSpec:
    """A fixed rack that each layout moves. The origin is in the middle of its underside."""
    spec = new_spec()
    body = spec.worldbody.add_body(mocap=True)
    surface = Surface(friction=(0.5, 0.005, 0.0001), priority=1)
    wood = (0.54, 0.43, 0.35)
    for x in (-0.0525, 0.0525):
        add_box(body, surface, wood, about(x, 0.0075), about(0, 0.1375), (0, 0.015))
        for y in 0.042 * np.arange(-3, 4):
            add_capsule(body, surface, None, (x, y, 0.015), (x, y, 0.08), 0.005)
            # A box is a third of a capsule's drawing. Under a light that is overhead, a peg hides its own shadow.
            add_box(body, GHOST, wood, about(x, 0.0045), about(y, 0.0045), (0.015, 0.085), castshadow=False)
    for y in (-0.0875, 0.0875):
        add_capsule(body, surface, None, (-0.05, y, 0.0072), (0.05, y, 0.0072), 0.005)
        add_box(body, GHOST, wood, about(0, 0.05), about(y, 0.0045), about(0.0072, 0.0045))
    stand_for(body, "dish_drainer/dish_drainer.xml")
    return spec


def pad() -> mujoco.MjSpec:
    """A fixed square that each layout moves."""
    spec = new_spec()
    body = spec.worldbody.add_body(mocap=True)
    add_box(body, Surface(), (0.3, 0.8, 0.3), about(0, 0.05), about(0, 0.05), about(0, 0.001))
    return spec


def cube() -> mujoco.MjSpec:
    spec, body = loose_object(0.125, (0, 0, 0), [5.208e-5] * 3)
    add_box(body, loose_surface(), (1, 0, 0), *[about(0, 0.025)] * 3)
    return spec


def cardboard_box() -> mujoco.MjSpec:
    spec, body = loose_object(3, (0, 0, 0), (0.0136, 0.01922, 0.02562))
    x, y, z = BOX_HALF
    add_box(body, loose_surface(friction=1.5), (0.75, 0.59, 0.41), about(0, x), about(0, y), about(0, z))
    add_box(body, GHOST, (0.62, 0.49, 0.36), about(0, x + 0.0005), about(0, 0.024), about(0, z + 0.0005))  # tape
    return spec
