"""What the cameras see of the robot: primitives within the outline of Unitree's meshes, in upstream's two greys."""

import mujoco

from mjxbigym.sim.shapes import GHOST, about, add_box, add_slab, add_visual_cylinder, add_visual_ellipsoid, grey

LIGHT = grey(0.7)
DARK = grey(0.2)
BLACK = grey(0.08)
GRIPPER, FINGERS = (0.792, 0.82, 0.933), {1: grey(0.412), 2: (0.898, 0.918, 0.929)}  # as in Unitree's URDF


def add_shell(spec: mujoco.MjSpec) -> None:
    _add_trunk(spec)
    for side, out in (("left", 1), ("right", -1)):
        _add_leg(spec, side, out)
        _add_arm(spec, side, out)
        _add_gripper(spec, side)


def _add_trunk(spec: mujoco.MjSpec) -> None:
    add_visual_ellipsoid(spec.body("pelvis"), LIGHT, (0, 0, -0.085), (0.066, 0.075, 0.07))
    add_visual_cylinder(spec.body("pelvis"), DARK, (0, 0, -0.06), (0, 0, 0.05), 0.045)
    torso = spec.body("torso_link")
    add_visual_ellipsoid(torso, LIGHT, (0.008, 0, 0.135), (0.076, 0.105, 0.15))
    add_visual_cylinder(torso, LIGHT, (0.008, -0.1, 0.228), (0.008, 0.1, 0.228), 0.072)
    add_visual_ellipsoid(torso, DARK, (0.008, 0, 0.402), (0.07, 0.074, 0.085))
    add_box(torso, GHOST, DARK, (0.07, 0.0815), about(0, 0.045), (0.22, 0.236))  # logo
    add_visual_cylinder(torso, DARK, (0, 0, 0.28), (0, 0, 0.35), 0.035)
    add_visual_ellipsoid(torso, BLACK, (0.034, 0, 0.392), (0.05, 0.056, 0.056))  # visor
    _spare_shadows(torso, 3)


def _add_leg(spec: mujoco.MjSpec, side: str, out: int) -> None:
    add_visual_cylinder(spec.body(f"{side}_hip_pitch_link"), DARK, (0, 0, -0.005), (0, out * 0.095, -0.02), 0.042)
    add_visual_cylinder(spec.body(f"{side}_hip_roll_link"), LIGHT, (0.032, 0, 0.02), (0.026, 0, -0.125), 0.047)
    add_visual_cylinder(spec.body(f"{side}_hip_yaw_link"), LIGHT, (0.003, 0, 0), (-0.072, out * -0.004, -0.17), 0.046)
    shin = spec.body(f"{side}_knee_link")
    add_visual_cylinder(shin, LIGHT, (0, -0.044, 0), (0, 0.044, 0), 0.046)
    add_visual_ellipsoid(shin, LIGHT, (0.01, 0, -0.115), (0.05, 0.038, 0.15))
    add_visual_cylinder(shin, LIGHT, (0.005, 0, -0.15), (0, 0, -0.31), 0.024)
    add_box(spec.body(f"{side}_ankle_roll_link"), GHOST, DARK, (-0.062, 0.135), about(0, 0.036), (-0.035, -0.005))


def _add_arm(spec: mujoco.MjSpec, side: str, out: int) -> None:
    shoulder = spec.body(f"{side}_shoulder_pitch_link")
    add_visual_ellipsoid(shoulder, LIGHT, (0, out * 0.032, -0.008), (0.043, 0.046, 0.043))
    add_visual_cylinder(spec.body(f"{side}_shoulder_roll_link"), LIGHT, (0, 0, 0), (0, out * 0.006, -0.08), 0.03)
    add_visual_cylinder(spec.body(f"{side}_shoulder_yaw_link"), LIGHT, (0, 0, 0.03), (0.013, 0, -0.07), 0.033)
    elbow = spec.body(f"{side}_elbow_link")
    add_visual_cylinder(elbow, LIGHT, (0, -0.034, 0), (0, 0.034, 0), 0.031)
    add_visual_cylinder(elbow, LIGHT, (0.01, 0, -0.008), (0.125, 0, -0.01), 0.03)
    add_visual_cylinder(spec.body(f"{side}_wrist_pitch_link"), LIGHT, (-0.02, 0, 0), (0.06, 0, 0), 0.028)
    add_visual_cylinder(spec.body(f"{side}_wrist_yaw_link"), LIGHT, (0, 0, 0), (0.042, 0, 0), 0.025)


def _add_gripper(spec: mujoco.MjSpec, side: str) -> None:
    """The fingers fill a third of a wrist camera's image, so they follow the real outline closely."""
    add_visual_cylinder(spec.body(f"{side}_dex1_base_link"), GRIPPER, (0, 0, 0), (0.066, 0, 0), 0.027)
    for number, out in ((1, -1), (2, 1)):
        finger = spec.body(f"{side}_dex1_finger_link_{number}")
        colour = FINGERS[number]
        add_box(finger, GHOST, colour, (0.065, 0.115), (out * 0.0235, out * 0.0335), about(0, 0.0143))
        for up in (1, -1):  # the tip narrows on three sides
            add_slab(
                finger, GHOST, colour, (0.1274, out * 0.0265, up * 0.0046), (0.0152, 0.003, 0.0042), (0, up * 22.5, 0)
            )
        add_slab(finger, GHOST, colour, (0.111, out * 0.032, 0), (0.019, 0.0045, 0.0085), (0, 0, -out * 15))  # its back
        add_box(finger, GHOST, colour, (0.053, 0.065), about(0, 0.039), (-out * 0.007, -out * 0.019))  # its rack
        _spare_shadows(finger, 3)


def _spare_shadows(body: mujoco.MjsBody, count: int) -> None:
    """Stop a body's latest geoms from casting shadows. They add little to the rest, but cost as much."""
    for geom in body.geoms[-count:]:
        geom.castshadow = False
