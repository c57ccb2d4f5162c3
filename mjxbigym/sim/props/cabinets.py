"""Kitchen cabinets. The origin is on the floor, in the middle of the back plane, and the front is at -y."""

from typing import Literal

import mujoco

from mjxbigym.sim.props.moving_parts import add_door, add_slider
from mjxbigym.sim.props.originals import stand_for
from mjxbigym.sim.shapes import GHOST, Span, Surface, about, add_box, grey, new_spec, set_inertia

WOOD = Surface(time_constant=0.004, impedance=(0.998, 0.998))
WORKTOP = Surface(time_constant=0.004, impedance=(0.95, 0.98))
WHITE = grey(1)
INSIDE = grey(1)
MOULDING = grey(0.75)
STEEL = grey(0.475)
OAK = (0.76, 0.64, 0.48)

DRAWER_TRAVEL = 0.38
_BASE = "kitchen/base_cabinet_600.xml"
_WALL = "kitchen/wall_cabinet_600.xml"


def drawer_cabinet() -> mujoco.MjSpec:
    """A base cabinet with a hob, and the joints `bottom_drawer`, `middle_drawer` and `top_drawer`."""
    spec, carcass = _base_cabinet()
    _add_hob(carcass)
    _add_drawer(carcass, "bottom_drawer", 0.1408, floor=0.148, height=0.294, front=(0.124, 0.467), handle=0.438)
    _add_drawer(carcass, "middle_drawer", 0.0654, floor=0.492, height=0.118, front=(0.468, 0.636), handle=0.5543)
    _add_drawer(carcass, "top_drawer", 0.0654, floor=0.664, height=0.118, front=(0.64, 0.808), handle=0.7263)
    for ours, theirs in (("bottom", "big_1"), ("middle", "small_3"), ("top", "small_4")):
        stand_for(spec.body(f"{ours}_drawer"), _BASE, f"drawer_{theirs}")
    return spec


def door_cabinet(hinge: Literal["left", "right"], shelf: bool = True, hob: bool = False) -> mujoco.MjSpec:
    """A base cabinet with the joint `door`. Upstream's "left" hinges at +x, on a facing robot's right."""
    spec, carcass = _base_cabinet()
    if shelf:
        add_box(carcass, WOOD, INSIDE, about(0, 0.284), about(-0.2985, 0.25), about(0.474, 0.008))
        stand_for(carcass, _BASE, "shelf")
    if hob:
        _add_hob(carcass)
    side = 1 if hinge == "left" else -1
    door = add_door(carcass, "door", hinge=(side * 0.29, -0.568, 0), axis=(0, 0, side), damping=0.2)
    set_inertia(door, 0.0901, (side * -0.0009, -0.5622, 0.474), (0.00335, 0.005741, 0.002407, 0, 0, 0))
    _add_front(door, about(0, 0.296), -0.5693, about(0.474, 0.3465))
    _add_handle(door, side * -0.27, -0.587, 0.674, upright=True)
    stand_for(door, _BASE, f"door_{hinge}")
    return spec


def closed_cabinet() -> mujoco.MjSpec:
    """A base cabinet whose front is a fixed panel."""
    spec, carcass = _worktop()
    add_box(carcass, WOOD, WHITE, about(0, 0.3), (-0.549, -0.046), (0, 0.82))
    _add_front(carcass, about(0, 0.296), -0.5653, about(0.474, 0.3465))
    stand_for(carcass, _BASE, "walls", "panel")
    return spec


def bare_worktop() -> mujoco.MjSpec:
    return _worktop()[0]


def wall_cabinet(glazed: bool = False) -> mujoco.MjSpec:
    """Its doors are on the joints `door_right` and `door_left`. With solid doors it has a vent; `glazed`, none."""
    spec = new_spec()
    carcass = spec.worldbody.add_body(name="carcass")
    add_box(carcass, WOOD, WHITE, about(0, 0.284), (-0.32, 0), about(1.466, 0.008), name="bottom")
    stand_for(carcass, _WALL, "shelf_bottom")
    add_box(carcass, WOOD, INSIDE, about(0, 0.294), about(-0.022, 0.002), about(1.818, 0.354))
    add_box(carcass, WOOD, WHITE, about(0, 0.284), (-0.32, 0), about(2.17, 0.008), name="top")
    add_box(carcass, WOOD, INSIDE, about(0, 0.284), about(-0.17, 0.1475), about(1.818, 0.008))
    for name, side in (("door_right", -1), ("door_left", 1)):
        add_box(carcass, WOOD, WHITE, about(side * 0.292, 0.008), (-0.32, 0), about(1.818, 0.36))
        door = add_door(carcass, name, hinge=(side * 0.292, -0.336, 0), axis=(0, 0, side), damping=0.01)
        heavier = 1.192 if glazed else 1
        inertia = [heavier * moment for moment in (0.001595, 0.001853, 0.000259, 0, 0, 0)]
        set_inertia(door, heavier * 0.0366, (side * 0.146, -0.332, 1.818), inertia)
        (_add_frame if glazed else _add_front)(door, about(side * 0.147, 0.1465), -0.34, about(1.818, 0.356))
        _add_handle(door, side * 0.032, -0.355, 1.558, upright=True)
        stand_for(door, _WALL, f"{name}_glass" if glazed else name)
    stand_for(carcass, _WALL, "wall_cabinet_600_offset", without=("shelf_bottom", "vent"))
    if not glazed:
        add_box(carcass, WOOD, grey(0.82), about(0, 0.298), about(-0.1825, 0.1375), about(1.4397, 0.017))
        stand_for(carcass, _WALL, "vent")
    return spec


def _worktop() -> tuple[mujoco.MjSpec, mujoco.MjsBody]:
    spec = new_spec()
    carcass = spec.worldbody.add_body(name="carcass")
    add_box(carcass, WORKTOP, OAK, about(0, 0.3), about(-0.2985, 0.3), (0.821, 0.859), name="worktop")
    stand_for(carcass, _BASE, "counter")
    return spec, carcass


def _base_cabinet() -> tuple[mujoco.MjSpec, mujoco.MjsBody]:
    spec, carcass = _worktop()
    add_box(carcass, WOOD, INSIDE, about(0, 0.298), about(-0.048, 0.002), (0.12, 0.82))
    for x in (-0.292, 0.292):
        add_box(carcass, WOOD, WHITE, about(x, 0.008), (-0.55, -0.05), (0.12, 0.82))
    add_box(carcass, WOOD, WHITE, about(0, 0.284), (-0.55, -0.47), (0.804, 0.82))  # front rail
    add_box(carcass, WOOD, WHITE, about(0, 0.3), (-0.546, -0.05), (0, 0.12))  # base block
    add_box(carcass, WOOD, INSIDE, about(0, 0.284), (-0.55, -0.05), (0.12, 0.136))
    stand_for(carcass, _BASE, "walls")
    return spec, carcass


def _add_hob(carcass: mujoco.MjsBody) -> None:
    add_box(carcass, WORKTOP, grey(0.75), about(0, 0.29), about(-0.3, 0.257), (0.83, 0.87), name="hob")
    add_box(carcass, GHOST, grey(0.1), about(0, 0.278), about(-0.3, 0.245), (0.86, 0.8705))
    stand_for(carcass, _BASE, "hob")


def _add_drawer(
    carcass: mujoco.MjsBody, name: str, mass: float, floor: float, height: float, front: Span, handle: float
) -> None:
    drawer = add_slider(carcass, name, DRAWER_TRAVEL, damping=10, friction=1)
    set_inertia(drawer, mass, (0, -0.394, floor + height / 2), (0.0022, 0.0025, 0.0045, 0, 0, 0))
    walls = (floor + 0.002, floor + 0.002 + height)
    add_box(drawer, WOOD, INSIDE, about(0, 0.269), about(-0.325, 0.223), about(floor, 0.002))
    for x in (-0.263, 0.263):
        add_box(drawer, WOOD, WHITE, about(x, 0.008), about(-0.325, 0.225), walls)
    for y in (-0.542, -0.108):
        add_box(drawer, WOOD, WHITE, about(0, 0.255), about(y, 0.008), walls)
    _add_front(drawer, about(0, 0.296), -0.5663, front)
    _add_handle(drawer, 0, -0.588, handle, upright=False)


def _add_front(body: mujoco.MjsBody, x: Span, face: float, z: Span) -> None:
    """A 16 mm panel whose outer face is at y = `face`, with a grey moulding line."""
    add_box(body, WOOD, WHITE, x, (face, face + 0.016), z)
    for inset, relief, colour in ((0.036, 0.001, MOULDING), (0.048, 0.002, WHITE)):
        add_box(body, GHOST, colour, (x[0] + inset, x[1] - inset), (face - relief, face), (z[0] + inset, z[1] - inset))


def _add_frame(body: mujoco.MjsBody, x: Span, face: float, z: Span) -> None:
    """A panel like `_add_front`'s that is glass within 5 cm of frame. The cameras draw no glass."""
    depth = face, face + 0.016
    add_box(body, WOOD, None, x, depth, z)
    for edge, inwards in enumerate((0.05, -0.05)):
        add_box(body, GHOST, WHITE, (x[edge], x[edge] + inwards), depth, z)
        add_box(body, GHOST, WHITE, x, depth, (z[edge], z[edge] + inwards))


def _add_handle(body: mujoco.MjsBody, x: float, y: float, z: float, upright: bool) -> None:
    """A bar centred at (x, y, z), on two posts."""
    for along, half, depth in ((0, 0.06, 0.0032), (-0.0425, 0.006, 0.027), (0.0425, 0.006, 0.027)):
        spans = (about(x, 0.006), about(z + along, half)) if upright else (about(x + along, half), about(z, 0.006))
        add_box(body, WOOD, STEEL, spans[0], (y - 0.0032, y + depth), spans[1])
