"""Replacing the props' primitives with the geoms of the files that they stand for."""

import functools
from collections.abc import Iterator
from pathlib import Path

import mujoco
from scipy.spatial.transform import RigidTransform, Rotation

from mjxbigym.sim.props.originals import Original, original_of
from mjxbigym.sim.shapes import HIDDEN_GROUP
from mjxbigym.sim.upstream.assets import Assets

_OF_A_GEOM = ("type", "size", "rgba", "group", "contype", "conaffinity", "priority", "friction", "solref", "solimp")


def dress_props(scene: mujoco.MjSpec, assets: Assets) -> None:
    read = functools.cache(lambda file: mujoco.MjSpec.from_file(str(assets.folder / file)))
    for body in scene.bodies:
        stand_ins: dict[Original, list[mujoco.MjsGeom]] = {}
        for geom in body.geoms:
            if original := original_of(geom):
                stand_ins.setdefault(original, []).append(geom)
        for original, geoms in stand_ins.items():
            names = [geom.name for geom in geoms if geom.name]
            for geom in geoms:
                scene.delete(geom)
            file = Path("bigym", "props", original.file)
            added = _add_original(body, original, read(file), file, assets)
            colliders = [geom for geom in added if geom.contype]
            if names and len(colliders) == 1:  # so that a rule can name it
                colliders[0].name = names[0]
            if original.clear_of_parent:
                scene.add_exclude(bodyname1=body.parent.name, bodyname2=body.name)


def _add_original(
    body: mujoco.MjsBody, original: Original, source: mujoco.MjSpec, file: Path, assets: Assets
) -> list[mujoco.MjsGeom]:
    """All the bodies of our props have the prop's own frame."""
    meshes = {mesh.name or Path(mesh.file).stem: file.parent / source.meshdir / mesh.file for mesh in source.meshes}
    added = []
    for part in [source.body(name) for name in original.bodies] or source.worldbody.bodies:
        for geom in _fixed_geoms(part, original.without):
            pose = _pose(source, geom)
            copy = body.add_geom(
                pos=pose.translation,
                quat=pose.rotation.as_quat(scalar_first=True),
                **{key: getattr(geom, key) for key in _OF_A_GEOM},
            )
            if geom.meshname:
                copy.meshname = assets.mesh(meshes[geom.meshname])
            if geom.material and geom.group < HIDDEN_GROUP:
                copy.material = assets.material(file, source, geom.material)
            added.append(copy)
    return added


def _fixed_geoms(body: mujoco.MjsBody, without: tuple[str, ...]) -> Iterator[mujoco.MjsGeom]:
    """Its own, and those of the bodies that move with it."""
    yield from (geom for geom in body.geoms if geom.name not in without)
    for child in body.bodies:
        if not child.joints and child.name not in without:
            yield from _fixed_geoms(child, without)


def _pose(source: mujoco.MjSpec, element: mujoco.MjsGeom | mujoco.MjsBody) -> RigidTransform:
    """Return the pose in the prop's frame, with every joint at zero."""
    quat = element.quat
    if element.alt.type != mujoco.mjtOrientation.mjORIENTATION_QUAT:
        quat = source.resolve_orientation(source.compiler.degree, source.compiler.eulerseq, element.alt)
    own = RigidTransform.from_components(element.pos, Rotation.from_quat(quat, scalar_first=True))
    return own if element.parent.name == "world" else _pose(source, element.parent) * own
