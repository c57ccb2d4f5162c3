"""Doors, drawers and trays.

Upstream's weigh a few grams and have no spring, so they behave as dampers and stay where they are left. At a
realistic density the tasks would be different ones.
"""

import math

import mujoco

from mjxbigym.sim.shapes import Vector

QUARTER_TURN = round(math.pi / 2, 4)
_FIRM_STOP = {"solref_limit": (0.004, 1), "solimp_limit": (0.998, 0.998, 0.001, 0.5, 2)}


def add_door(parent: mujoco.MjsBody, name: str, hinge: Vector, axis: Vector, damping: float) -> mujoco.MjsBody:
    """A body in its parent's frame that swings open by a quarter turn, on a joint of the same name."""
    door = parent.add_body(name=name)
    door.add_joint(name=name, pos=hinge, axis=axis, range=(0, QUARTER_TURN), damping=damping, **_FIRM_STOP)
    return door


def add_slider(
    parent: mujoco.MjsBody, name: str, travel: float, damping: float, friction: float = 0.0
) -> mujoco.MjsBody:
    """A body in its parent's frame that slides out to the front (-y), on a joint of the same name."""
    slider = parent.add_body(name=name)
    slider.add_joint(
        name=name,
        type=mujoco.mjtJoint.mjJNT_SLIDE,
        axis=(0, -1, 0),
        range=(0, travel),
        damping=damping,
        frictionloss=friction,
        **_FIRM_STOP,
    )
    return slider
