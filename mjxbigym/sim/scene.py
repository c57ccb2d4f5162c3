"""A scene: the floor, the robot and a task's props, compiled into one `MjModel`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco

from mjxbigym.errors import check_choice
from mjxbigym.sim.robot import build_robot
from mjxbigym.sim.touches import Touch, add_touch_sensor
from mjxbigym.sim.upstream import dress
from mjxbigym.sim.world import add_world

# Time step (s) and no-slip iterations. `mjx_jax` has no no-slip pass, so it cannot run `reference`.
PHYSICS = {"reference": (0.001, 2), "fast": (0.002, 0)}
SCENES = ("simple", "upstream")
FACING_ROBOT = -math.pi / 2  # the yaw that turns a fixture's front towards the robot


@dataclass(frozen=True)
class Prop:
    """A prop at its place. Its bodies, joints and geoms are named `<name>/<part>`.

    A top-level body that has no name, such as a loose object's, is named `<name>`, and so is its joint.
    """

    name: str
    build: Callable[[], mujoco.MjSpec]
    position: tuple[float, float, float] = (0, 0, 0)
    yaw: float = 0


def build_scene(
    props: Sequence[Prop], physics: str = "reference", touches: Sequence[Touch] = (), scene: str = "simple"
) -> mujoco.MjModel:
    """The robot's 39 joints come first in `qpos`, then those of `props` in order. Each of `touches` gets a sensor."""
    check_choice("physics", physics, PHYSICS)
    check_choice("scene", scene, SCENES)
    spec = build_robot()
    spec.modelname = "mjxbigym"
    spec.option.timestep, spec.option.noslip_iterations = PHYSICS[physics]
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 10
    spec.option.iterations = 50
    add_world(spec)
    for prop in props:
        part = prop.build()
        part.option = spec.option
        frame = spec.worldbody.add_frame(pos=prop.position, euler=(0, 0, prop.yaw))
        spec.attach(part, prefix=f"{prop.name}/", frame=frame)
        for body in frame.parent.bodies:
            if not body.name:
                for element in (body, *body.joints):
                    element.name = prop.name
    if scene == "upstream":
        dress(spec)
    for touch in dict.fromkeys(touches):
        add_touch_sensor(spec, touch)
    return spec.compile()
