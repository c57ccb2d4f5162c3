"""Unitree's meshes on the robot's links, with the colliders that upstream gives them."""

from pathlib import Path

import mujoco

from mjxbigym.sim.joints import SIDES
from mjxbigym.sim.robot import SKIN, STAND_IN
from mjxbigym.sim.robot_shell import DARK, FINGERS, GRIPPER, LIGHT
from mjxbigym.sim.shapes import GHOST, Colour, Vector, add_geom
from mjxbigym.sim.upstream.assets import Assets

_MESH = mujoco.mjtGeom.mjGEOM_MESH
_CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER


def dress_robot(scene: mujoco.MjSpec, assets: Assets) -> None:
    """The feet's spheres and the fingers' pads stay."""
    for geom in scene.body("pelvis").find_all("geom"):
        if geom.info == STAND_IN:
            scene.delete(geom)
    for element in (scene.mesh("torso_link"), *(pair for pair in scene.excludes if pair.info == STAND_IN)):
        scene.delete(element)

    def add(link: str, file: str, colour: Colour | None, solid: bool = True, at: Vector = (0, 0, 0)) -> None:
        mesh = assets.mesh(Path("unitree", file))
        add_geom(scene.body(link), SKIN if solid else GHOST, colour, type=_MESH, meshname=mesh, pos=at)

    add("pelvis", "pelvis.STL", DARK, solid=False)
    add("pelvis", "pelvis_contour_link.STL", LIGHT)
    for link in ("waist_yaw_link", "waist_roll_link"):
        add(link, f"{link}.STL", LIGHT, solid=False)
    add("torso_link", "torso_link.STL", LIGHT)
    for file in ("logo_link.STL", "head_link.STL"):
        add("torso_link", file, DARK, at=(0.0039635, 0, -0.044))
    for side, out in zip(SIDES, (1, -1), strict=True):
        for part in ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "shoulder_yaw", "elbow"):
            add(link := f"{side}_{part}_link", f"{link}.STL", DARK if part == "hip_pitch" else LIGHT)
        for part in ("ankle_roll", "shoulder_pitch", "shoulder_roll"):
            add(link := f"{side}_{part}_link", f"{link}.STL", DARK if part == "ankle_roll" else LIGHT, solid=False)
        _add_shoulder_colliders(scene, side, out)
        for part in ("wrist_roll", "wrist_pitch", "wrist_yaw"):
            add(link := f"{side}_{part}_link", f"{link}_5010.STL", LIGHT)
        add(f"{side}_dex1_base_link", "Dex1_base_link.STL", GRIPPER)
        for number, colour in FINGERS.items():
            add(link := f"{side}_dex1_finger_link_{number}", f"Dex1_finger_link_{number}.STL", colour, solid=False)
            add(link, f"dex1_col_{number}.stl", None)


def _add_shoulder_colliders(scene: mujoco.MjSpec, side: str, out: int) -> None:
    pitch, roll = (scene.body(f"{side}_shoulder_{part}_link") for part in ("pitch", "roll"))
    add_geom(pitch, SKIN, None, type=_CYLINDER, size=(0.03, 0.025, 0), pos=(0, out * 0.04, -0.01), quat=(1, 0, 1, 0))
    add_geom(roll, SKIN, None, type=_CYLINDER, size=(0.03, 0.015, 0), pos=(-0.004, out * 0.006, -0.053))
