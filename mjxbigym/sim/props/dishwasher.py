"""The dishwasher and its plinth. The origin is on the floor, in the middle of the back plane; the front is at -y."""

import itertools
from dataclasses import replace
from typing import Literal

import mujoco
import numpy as np

from mjxbigym.sim.props.cabinets import WORKTOP
from mjxbigym.sim.props.moving_parts import add_door, add_slider
from mjxbigym.sim.props.originals import stand_for
from mjxbigym.sim.shapes import (
    GHOST,
    WIRE,
    Layer,
    Span,
    Surface,
    about,
    add_box,
    add_capsule,
    add_slab,
    grey,
    new_spec,
    set_inertia,
)

HOUSING = Surface(friction=(0.1, 0.005, 0.0001), time_constant=0.004, impedance=(0.998, 0.998))
DOOR = replace(HOUSING, strikes=Layer.DISHWASHER_DOOR)
STOP = replace(HOUSING, feels=Layer.DISHWASHER_DOOR)  # what the door meets of an open tray
WHITE = grey(1)
LINING = grey(0.36)
BASKET = grey(0.16)

_FILE = "dishwasher/dishwasher.xml"
MIDDLE_TRAY_TRAVEL = 0.45
BOTTOM_TRAY_TRAVEL = 0.5
_PAST_THE_DOOR = 0.5  # m, a half width
TINES = np.linspace(-0.2275, 0.1325, 13)  # the x of each in a row of the bottom tray


def dishwasher(load: Literal["cups", "cutlery", "plates"] | None = None) -> mujoco.MjSpec:
    """Its joints are `door`, `middle_tray`, `spray_arm` and `bottom_tray`, in that order.

    Of the fittings in the trays, it has those that its `load` meets.
    """
    spec = new_spec()
    spec.add_material(name=WIRE)
    housing = _add_housing(spec)
    _add_front_door(housing)
    _add_middle_tray(housing)
    _add_bottom_tray(housing)
    (_add_basket if load == "cutlery" else _add_solid_basket)(spec.body("bottom_tray"))
    if load == "cups":
        _add_cup_rails(spec.body("middle_tray"))
    if load == "plates":
        _add_plate_cradles(spec.body("bottom_tray"))
    _name_originals(spec)
    return spec


def plinth() -> mujoco.MjSpec:
    """The block under the dishwasher, centred on its origin."""
    spec = new_spec()
    block = spec.worldbody.add_body(name="block")
    add_box(block, WORKTOP, (0.82, 0.82, 0.8), about(0, 0.31), about(0, 0.29), (0, 0.25))
    return spec


def _name_originals(spec: mujoco.MjSpec) -> None:
    stand_for(spec.body("housing"), _FILE)
    stand_for(spec.body("door"), _FILE, "door", clear_of_parent=True)
    stand_for(spec.body("middle_tray"), _FILE, "tray_mid", clear_of_parent=True)
    stand_for(spec.body("spray_arm"), _FILE, "tray_mid_sprinkler")
    apart = () if spec.body("basket") is None else ("cuttlery_basket",)
    stand_for(spec.body("bottom_tray"), _FILE, "tray_bottom", without=apart, clear_of_parent=True)
    if apart:
        stand_for(spec.body("basket"), _FILE, *apart)


def _add_housing(spec: mujoco.MjSpec) -> mujoco.MjsBody:
    housing = spec.worldbody.add_body(name="housing")
    width = about(0, 0.3)
    depth = (-0.556, 0)
    cavity = (0.28, 0.795)
    add_box(housing, HOUSING, WHITE, width, (-0.516, 0), (0, 0.258))
    add_box(housing, HOUSING, WHITE, width, depth, (0.258, 0.28))
    add_box(housing, HOUSING, WHITE, width, depth, (0.795, 0.821))
    add_box(housing, HOUSING, WHITE, about(0, 0.272), (-0.016, 0), cavity)
    for side in (-1, 1):
        add_box(housing, HOUSING, WHITE, (side * 0.272, side * 0.3), depth, cavity)
        add_box(housing, GHOST, LINING, (side * 0.271, side * 0.272), (-0.55, -0.016), cavity, castshadow=False)
    add_box(housing, GHOST, LINING, about(0, 0.272), (-0.017, -0.016), cavity, castshadow=False)
    add_box(housing, GHOST, grey(0.25), about(0, 0.272), (-0.55, -0.016), (0.28, 0.281), castshadow=False)
    return housing


def _add_front_door(housing: mujoco.MjsBody) -> None:
    hinge = (0, -0.57, 0.245)
    door = add_door(housing, "door", hinge, axis=(1, 0, 0), damping=0.01)
    set_inertia(door, 0.01, hinge, (1e-4, 1e-4, 1e-4, 0, 0, 0))  # balanced on the hinge: gravity does not open it
    add_box(door, DOOR, WHITE, about(0, 0.296), (-0.616, -0.584), (0.201, 0.81))
    add_box(door, DOOR, WHITE, about(0, 0.296), (-0.584, -0.563), (0.201, 0.318))
    add_box(door, DOOR, WHITE, about(0, 0.274), (-0.584, -0.539), (0.761, 0.791))
    add_capsule(door, HOUSING, grey(0.6), (-0.261, -0.656, 0.762), (0.261, -0.656, 0.762), 0.019)
    for side in (-1, 1):
        add_box(door, DOOR, WHITE, (side * 0.2475, side * 0.274), (-0.584, -0.539), (0.294, 0.761))
        add_box(door, HOUSING, grey(0.6), (side * 0.207, side * 0.269), (-0.655, -0.605), (0.748, 0.776))


def _add_middle_tray(housing: mujoco.MjsBody) -> None:
    tray = add_slider(housing, "middle_tray", MIDDLE_TRAY_TRAVEL, damping=5)
    set_inertia(tray, 0.00476, (0, -0.24, 0.636), (1.48e-4, 2.04e-4, 3.31e-4, 0, 0, 0))
    _add_wire(tray, about(0, 0.26), (-0.532, -0.016), (0.585, 0.601))
    _add_wire(tray, about(0, 0.262), (-0.532, -0.521), (0.585, 0.686))
    _add_wire(tray, about(0, 0.267), (-0.025, -0.016), (0.58, 0.741))
    for side in (-1, 1):
        _add_wire(tray, (side * 0.248, side * 0.267), (-0.521, -0.016), (0.58, 0.741))
    add_box(tray, HOUSING, grey(0.8), about(0, 0.1035), (-0.535, -0.519), (0.661, 0.699))
    _add_stops(
        tray,
        (_PAST_THE_DOOR, -0.532, 0.585, 0.686),
        (_PAST_THE_DOOR, -0.521, 0.58, 0.741),
        (0.1035, -0.535, 0.661, 0.699),
    )

    pivot = (0, -0.248, 0.5707)
    arm = tray.add_body(name="spray_arm")
    arm.add_joint(name="spray_arm", pos=pivot, axis=(0, 0, 1), damping=0.001)
    set_inertia(arm, 0.01, pivot, (0.001, 0.001, 0.001, 0, 0, 0))
    add_box(arm, HOUSING, grey(0.6), about(0, 0.192), (-0.263, -0.233), (0.566, 0.576))


def _add_bottom_tray(housing: mujoco.MjsBody) -> None:
    tray = add_slider(housing, "bottom_tray", BOTTOM_TRAY_TRAVEL, damping=5)
    set_inertia(tray, 0.00403, (0, -0.298, 0.342), (1.04e-4, 0.82e-4, 1.71e-4, 0, 0, 0))
    _add_wire(tray, about(0, 0.244), (-0.528, -0.021), (0.296, 0.301))
    _add_wire(tray, about(0, 0.255), (-0.024, -0.021), (0.296, 0.432))
    _add_wire(tray, about(0, 0.213), (-0.583, -0.576), (0.331, 0.432))
    for side in (-1, 1):
        _add_wire(tray, (side * 0.25, side * 0.255), (-0.515, -0.021), (0.296, 0.432))
        corner = _add_wire(tray, about(side * 0.232, 0.0025), about(-0.546, 0.036), (0.331, 0.432))
        corner.quat = (0.958, 0, 0, side * -0.287)  # joins the side wall to the narrower front
        add_box(tray, HOUSING, grey(0.3), (side * 0.244, side * 0.256), (-0.467, -0.099), (0.2824, 0.3196))  # wheels
        add_box(tray, GHOST, WHITE, about(side * 0.05, 0.003), (-0.577, -0.571), (0.432, 0.481))
    add_box(tray, HOUSING, grey(0.8), about(0, 0.1035), (-0.577, -0.561), (0.481, 0.519))
    _add_stops(tray, (_PAST_THE_DOOR, -0.467, 0.2824, 0.432), (_PAST_THE_DOOR, -0.515, 0.296, 0.432))  # wheels, walls
    _add_stops(tray, (0.21, -0.528, 0.296, 0.432), (0.21, -0.583, 0.331, 0.432), (0.1035, -0.577, 0.331, 0.519))


def _add_stops(tray: mujoco.MjsBody, *blocks: tuple[float, float, float, float]) -> None:
    """Solid blocks within the tray's outline, each by its half width, its front, its bottom and its top.

    A door that was pressed into a thin wall or a wheel would be pushed out sideways, which no joint allows, and lock.
    """
    for half_width, front, *heights in blocks:
        add_box(tray, STOP, None, about(0, half_width), (front, -0.099), (heights[0], heights[1]))


def _add_solid_basket(tray: mujoco.MjsBody) -> None:
    add_box(tray, HOUSING, BASKET, (0.162, 0.244), (-0.512, -0.066), (0.301, 0.438), name="basket")


def _add_basket(tray: mujoco.MjsBody) -> None:
    """Six compartments in a row, in a body named `basket`."""
    basket = tray.add_body(name="basket")
    across = (0.162, 0.244)
    along = (-0.512, -0.066)
    add_box(basket, HOUSING, BASKET, across, along, (0.301, 0.309))
    add_box(basket, HOUSING, BASKET, (0.162, 0.167), along, (0.309, 0.42))
    add_box(basket, HOUSING, BASKET, (0.239, 0.244), along, (0.309, 0.438))
    for y in (-0.5105, -0.4415, -0.37, -0.289, -0.208, -0.1365, -0.0675):
        add_box(basket, HOUSING, grey(0.23), across, about(y, 0.0075 if y == -0.289 else 0.0015), (0.309, 0.42))
    add_box(basket, HOUSING, BASKET, (0.23, 0.26), (-0.365, -0.213), (0.465, 0.478))  # its handle


def _add_cup_rails(tray: mujoco.MjsBody) -> None:
    """Each row of tines is one fin, since no part of a mug fits between two of them."""
    for side in (-1, 1):
        _add_wire(tray, about(side * 0.085, 0.0013), (-0.428, -0.068), (0.601, 0.667))
        _add_wire(tray, about(side * 0.171, 0.01), (-0.521, -0.025), (0.601, 0.611))  # a ridge of the floor


def _add_plate_cradles(tray: mujoco.MjsBody) -> None:
    """Four rows of tines, which lean apart in pairs. Plates stand in the gaps."""
    for x, (root, lean) in itertools.product(TINES, ((-0.454, -1), (-0.398, 1), (-0.196, -1), (-0.12, 1))):
        add_slab(
            tray, HOUSING, grey(0.3), (x, root + lean * 0.0163, 0.3301), (0.0013, 0.0013, 0.0325), (-lean * 30, 0, 0)
        )


def _add_wire(tray: mujoco.MjsBody, x: Span, y: Span, z: Span) -> mujoco.MjsGeom:
    """As upstream, the trays look like wire and collide as solid sheets."""
    return add_box(tray, HOUSING, WHITE, x, y, z, material=WIRE)
