"""The Unitree G1 with two Dex1 grippers.

`g1_links.json` holds each link's offset and inertia, and colliders fitted by least squares to the surface of the
convex hull of Unitree's mesh: a capsule (two end points and a radius), or 32 vertices for the torso,
whose sides the upper arms rub against.
"""

import itertools
import json
from importlib import resources

import mujoco

from mjxbigym.sim import joints
from mjxbigym.sim.robot_shell import add_shell
from mjxbigym.sim.shapes import Layer, Surface, about, add_box, add_capsule, add_geom, new_spec, set_inertia

SKIN = Surface(strikes=Layer.MOVING)
PAD = Surface(
    friction=(1.5, 0.05, 0.0001),
    time_constant=0.004,
    impedance=(0.95, 0.99),
    priority=1,
    condim=4,
    strikes=Layer.MOVING,
)
PINCH_POINT = (0.148, 0.0, 0.0)  # in the wrist-yaw frame
CAMERA_FOVY = 60  # degrees
# m. Upstream's pads lie on the fingers' inner faces, which close to 5.8 mm. Flush pads could not grip a plate's rim.
_PAD_RELIEF = 0.0025
_FINGERS = ((1, -1), (2, 1))  # each one's number, and the sign of its y
STAND_IN = "stands for a mesh"  # the `info` of what `scene=upstream` removes
_LINKS = json.loads(resources.files(__package__).joinpath("g1_links.json").read_bytes())


def build_robot() -> mujoco.MjSpec:
    spec = new_spec()
    _add_links(spec)
    _add_pelvis_joints(spec.body("pelvis"))
    for servo in joints.SERVOS:
        _add_servo(spec, servo)
    _add_stand_ins(spec)
    for side in joints.SIDES:
        _add_foot(spec.body(f"{side}_ankle_roll_link"))
        _add_hand(spec, side)
    spec.body("torso_link").add_camera(name="head", pos=(0.12, 0, 0.37), euler=(0, -0.52, -1.57), fovy=CAMERA_FOVY)
    return spec


def arms_only() -> mujoco.MjModel:
    """The robot with only its 14 arm joints, for inverse kinematics."""
    spec = build_robot()
    kept = {joints.SERVOS[index - joints.ACTUATED[0]].name for index in joints.ARMS}
    for element in [*spec.actuators, *spec.joints]:
        if element.name not in kept:
            spec.delete(element)
    return spec.compile()


def _add_links(spec: mujoco.MjSpec) -> None:
    for name, link in _LINKS.items():
        parent = spec.body(link["parent"]) if link["parent"] else spec.worldbody
        body = parent.add_body(name=name, pos=link["pos"], quat=link["quat"])
        set_inertia(body, link["mass"], link["com"], link["inertia"])
    contour = spec.body("pelvis").add_body(name="pelvis_contour_link")
    set_inertia(contour, 0.001, (0, 0, 0), (1e-7, 1e-7, 1e-7, 0, 0, 0))


def _add_stand_ins(spec: mujoco.MjSpec) -> None:
    """The simple shapes that take the place of Unitree's meshes."""
    for name, link in _LINKS.items():
        for capsule in link["capsules"]:
            add_capsule(spec.body(name), SKIN, None, capsule[:3], capsule[3:6], capsule[6])
        if "hull" in link:
            spec.add_mesh(name=name, uservert=list(itertools.chain(*link["hull"])))
            add_geom(spec.body(name), SKIN, None, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name)
    for side, (number, out) in itertools.product(joints.SIDES, _FINGERS):
        # The finger tapers from 16 mm to 4 mm: a thick root, then the pad alone at the tip.
        finger = spec.body(f"{side}_dex1_finger_link_{number}")
        add_box(finger, SKIN, None, (0.078, 0.122), (out * 0.024, out * 0.037), about(0, 0.0135))
    _exclude_rounded_ends(spec)
    add_shell(spec)
    for element in (*spec.geoms, *spec.excludes):
        element.info = STAND_IN


def _add_pelvis_joints(pelvis: mujoco.MjsBody) -> None:
    axes = {"x": joints.X, "y": joints.Y, "z": joints.Z}
    for name, axis in axes.items():
        limits = (0.35, 1.2) if name == "z" else (0, 0)
        pelvis.add_joint(name=f"pelvis_{name}", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, range=limits)
    for name, axis in axes.items():
        pelvis.add_joint(name=f"pelvis_r{name}", axis=axis)


def _add_servo(spec: mujoco.MjSpec, servo: joints.Servo) -> None:
    link = "torso_link" if servo.name == "waist_pitch_joint" else servo.name.replace("joint", "link")
    spec.body(link).add_joint(
        name=servo.name,
        type=mujoco.mjtJoint.mjJNT_SLIDE if "finger" in servo.name else mujoco.mjtJoint.mjJNT_HINGE,
        axis=servo.axis,
        range=servo.limits,
        damping=servo.damping,
        armature=servo.armature,
    )
    actuator = spec.add_actuator(
        name=servo.name,
        target=servo.name,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        ctrlrange=servo.limits,
        forcerange=about(0, servo.force_limit),
    )
    actuator.set_to_position(kp=servo.stiffness)


def _add_foot(foot: mujoco.MjsBody) -> None:
    for x, y in ((-0.05, 0.025), (-0.05, -0.025), (0.12, 0.03), (0.12, -0.03)):
        add_geom(foot, SKIN, None, type=mujoco.mjtGeom.mjGEOM_SPHERE, pos=(x, y, -0.03), size=(0.005, 0, 0))


def _add_hand(spec: mujoco.MjSpec, side: str) -> None:
    wrist = spec.body(f"{side}_wrist_yaw_link")
    wrist.add_site(name=f"{side}_end_effector", pos=PINCH_POINT, group=3)
    wrist.add_camera(name=f"{side}_wrist", pos=(0.12, 0, 0.04), euler=(0, -0.87, -1.57), fovy=CAMERA_FOVY)
    for number, out in _FINGERS:
        finger = spec.body(f"{side}_dex1_finger_link_{number}")
        add_box(finger, PAD, None, (0.0775, 0.1433), (out * (0.0229 - _PAD_RELIEF), out * 0.0279), about(0, 0.013))


def _exclude_rounded_ends(spec: mujoco.MjSpec) -> None:
    """A capsule's end reaches past its link, into the next link but one. The real links never meet there."""
    pairs = [
        ("hip_pitch", "hip_yaw"),
        ("elbow", "wrist_pitch"),
        ("wrist_roll", "wrist_yaw"),
        ("wrist_roll", "dex1_base"),
    ]
    for side, (first, second) in itertools.product(joints.SIDES, pairs):
        spec.add_exclude(bodyname1=f"{side}_{first}_link", bodyname2=f"{side}_{second}_link")
