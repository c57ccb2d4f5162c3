"""Pans, and what goes with them. Each origin but the spatula's is in the middle of the underside."""

import mujoco

from mjxbigym.sim.props.loose import add_disc, loose_object, loose_surface
from mjxbigym.sim.props.originals import stand_for
from mjxbigym.sim.shapes import GHOST, about, add_box, add_capsule, add_ring, add_slab, add_visual_cylinder, grey

_PLAIN = loose_surface()


def pan() -> mujoco.MjSpec:
    """The handle points along -x."""
    spec, body = loose_object(0.5, (-0.0153, 0, 0.0193), (1.465e-3, 3.010e-3, 4.367e-3, 0, 1.66e-4, 0))
    add_disc(body, _PLAIN, 3, (0.101, 0.052, 0.003))
    add_visual_cylinder(body, grey(0.24), (0, 0, 0), (0, 0, 0.006), 0.112)
    add_ring(body, _PLAIN, grey(0.3), 12, (0.105, 0.02), (0.004, 0.028, 0.018))
    add_slab(body, _PLAIN, grey(0.1), (-0.157, 0, 0.037), (0.049, 0.014, 0.007), (0, 12, 0))
    add_box(body, _PLAIN, grey(0.1), about(-0.263, 0.06), about(0, 0.018), about(0.051, 0.0055))
    stand_for(body, "pan/pan.xml")
    return spec


def saucepan() -> mujoco.MjSpec:
    """The handle points along -x."""
    spec, body = loose_object(0.3, (-0.0042, 0, 0.0308), (3.977e-4, 5.620e-4, 7.929e-4, 0, 3.25e-5, 0))
    copper, brass = (0.55, 0.38, 0.29), (0.7, 0.58, 0.3)
    add_disc(body, _PLAIN, 3, (0.06, 0.031, 0.003))
    add_visual_cylinder(body, copper, (0, 0, 0), (0, 0, 0.006), 0.067)
    add_ring(body, _PLAIN, copper, 8, (0.062, 0.035), (0.0018, 0.0264, 0.032))
    add_slab(body, _PLAIN, brass, (-0.14, 0, 0.062), (0.077, 0.0115, 0.0045), (0, 10.5, 0))
    stand_for(body, "saucepan/saucepan.xml")
    return spec


def spatula() -> mujoco.MjSpec:
    """The handle is at +y."""
    spec, body = loose_object(0.1, (-0.0001, 0.0049, 0), (5.782e-4, 9.857e-6, 5.858e-4, 0, 0, 1.8e-5))
    surface = loose_surface(friction=0.8, priority=1)
    wood = (0.4, 0.2, 0.07)
    add_slab(body, surface, wood, (0, 0.0607, -0.0012), (0.0096, 0.0812, 0.0033), (-3.9, 0, 0))
    add_slab(body, surface, wood, (0, -0.0719, 0.0022), (0.025, 0.0514, 0.0022), (1.3, 0, 0))
    stand_for(body, "spatula/spatula.xml")
    return spec


def sandwich() -> mujoco.MjSpec:
    """Its bottom edges are rounded, so that a blade can slide underneath."""
    spec, body = loose_object(0.3, (0.0003, -0.0044, 0.0181), (2.876e-4, 2.813e-4, 5.48e-4, 6.67e-5, 0, 0))
    surface = loose_surface(friction=0.3, priority=1)
    toast = (0.75, 0.54, 0.27)
    x, y = about(-0.0005, 0.053), about(-0.0049, 0.055)
    add_box(body, surface, None, x, y, (0, 0.038))
    corners = [(x[0], y[0], 0.0073), (x[1], y[0], 0.0073), (x[1], y[1], 0.0073), (x[0], y[1], 0.0073)]
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        add_capsule(body, surface, None, start, end, 0.007)
    layers = (
        (0, 0.014, toast),
        (0.014, 0.019, (0.89, 0.62, 0.03)),
        (0.019, 0.024, (0.76, 0.23, 0.12)),
        (0.024, 0.038, toast),
    )
    for bottom, top, colour in layers:
        add_box(body, GHOST, colour, about(-0.0005, 0.059), about(-0.0049, 0.061), (bottom, top))
    stand_for(body, "sandwich/sandwich_toasted.xml", without=("collider",))
    return spec


def board() -> mujoco.MjSpec:
    spec, body = loose_object(1, (0, 0, 0.0133), (0.0106, 6.304e-3, 0.01678))
    add_box(body, _PLAIN, (0.68, 0.5, 0.33), about(0, 0.142), about(0, 0.182), (0, 0.015))
    add_box(body, _PLAIN, (0.68, 0.5, 0.33), about(0, 0.128), about(0, 0.165), (0.015, 0.03))
    stand_for(body, "board/board.xml")
    return spec
