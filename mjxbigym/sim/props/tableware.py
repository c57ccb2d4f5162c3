"""Plates, mugs and cutlery. The origin of a plate or a mug is in the middle of its underside."""

import mujoco

from mjxbigym.sim.props.loose import RELIEF, add_disc, loose_object, loose_surface
from mjxbigym.sim.props.originals import stand_for
from mjxbigym.sim.shapes import (
    about,
    add_box,
    add_geom,
    add_ring,
    add_slab,
    add_visual_cylinder,
    add_visual_ellipsoid,
    grey,
)

CHINA = loose_surface(impedance=(0.95, 0.99))
STEEL = loose_surface(impedance=(0.98, 0.99))
_SILVER = (0.55, 0.56, 0.58)

MUG_HEIGHT = 0.1047


def plate() -> mujoco.MjSpec:
    """+z is the eating side. The rim is 6 mm thick, where upstream's tapers from 7 mm to 3.5 mm."""
    spec, body = loose_object(0.4, (0, 0, 0.0106), (8.928e-4, 8.928e-4, 1.771e-3))
    add_ring(body, CHINA, grey(1), 12, (0.0825, 0.0102), (0.0285, 0.0295, 0.003), tilt=14)
    add_disc(body, CHINA, 2, (0.057, 0.04, 0.002))
    add_visual_cylinder(body, grey(1), (0, 0, 0), (0, 0, 0.004), 0.06)
    stand_for(body, "plate/plate.xml")
    return spec


def mug() -> mujoco.MjSpec:
    """+z is the opening, and the handle is on +x."""
    spec, body = loose_object(0.3, (0.0039, 0, 0.0487), (3.291e-4, 3.963e-4, 3.488e-4, 0, -2.2e-6, 0))
    add_ring(body, CHINA, grey(0.9), 8, (0.041, 0.0535 - RELIEF / 2), (0.004, 0.0186, 0.0512 - RELIEF / 2))
    # Upside down, it rests on these four points instead of the wall's 32 corners.
    for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1)):
        bead = 0.041 * x, 0.041 * y, MUG_HEIGHT - 0.004
        add_geom(body, CHINA, None, type=mujoco.mjtGeom.mjGEOM_SPHERE, pos=bead, size=(0.004, 0, 0))
    add_disc(body, CHINA, 2, (0.038, 0.0265, 0.00655))
    add_visual_cylinder(body, grey(0.9), (0, 0, 0), (0, 0, 0.012), 0.043)
    add_visual_cylinder(body, grey(0.55), (0, 0, 0.012), (0, 0, 0.0131), 0.04)
    add_box(body, CHINA, grey(0.9), about(0.0786, 0.0044), about(0, 0.0075), about(0.052, 0.033))
    for z in (0.018, 0.086):
        add_box(body, CHINA, grey(0.9), about(0.06, 0.016), about(0, 0.0075), about(z, 0.005))
    stand_for(body, "mug/mug.xml")
    return spec


def knife() -> mujoco.MjSpec:
    """As with all cutlery, the working end is at +y and z is normal to the flat side."""
    spec, body = loose_object(0.032, (-0.0005, -0.0433, 0), (6.968e-5, 7.506e-7, 7.018e-5, 1.39e-6, 0, 0))
    add_box(body, STEEL, _SILVER, about(0, 0.0084), about(-0.0611, 0.0528), about(0, 0.0051))
    add_box(body, STEEL, _SILVER, about(-0.0033, 0.0117), about(0.0528, 0.0611), about(0, 0.0022))
    stand_for(body, "cutlery/knife/knife.xml")
    return spec


def fork() -> mujoco.MjSpec:
    spec, body = loose_object(0.032, (0, 0.0329, 0.0067), (8.971e-5, 1.442e-6, 8.966e-5, 0, 0, -5.12e-6))
    add_box(body, STEEL, _SILVER, about(0, 0.007), about(-0.0218, 0.062), about(0.0024, 0.0024))
    add_slab(body, STEEL, _SILVER, (0, 0.071, 0.0105), (0.0115, 0.033, 0.004), (19, 0, 0))
    stand_for(body, "cutlery/fork/fork.xml")
    return spec


def spoon() -> mujoco.MjSpec:
    spec, body = loose_object(0.032, (0, 0.0314, 0.0044), (7.164e-5, 2.496e-6, 7.326e-5, 0, 0, 3.87e-6))
    add_box(body, STEEL, _SILVER, about(0, 0.0069), about(-0.0297, 0.0516), about(0.0097, 0.003))
    add_box(body, STEEL, None, about(0, 0.017), about(0.058, 0.036), about(0.0045, 0.0045))
    add_visual_ellipsoid(body, _SILVER, (0, 0.057, 0.006), (0.021, 0.038, 0.0065))
    stand_for(body, "cutlery/spoon/spoon.xml")
    return spec
