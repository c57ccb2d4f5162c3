"""One world in the page's 3D scene."""

from typing import Any

import mujoco
import numpy as np
import viser
from mjviser.conversions import group_geoms_by_visual_compat, merge_geoms

from mjxbigym.env import Env
from mjxbigym.results.scores import group
from mjxbigym.sim.rendering import geom_colours
from mjxbigym.sim.rendering.solids import is_wire, visible_geoms
from mjxbigym.sim.shapes import Vector

_WIRE_OPACITY = 0.35


class Stage:
    """Its nodes are all below `name`, which stands at `offset`."""

    def __init__(self, server: viser.ViserServer, env: Env, name: str = "/world", offset: Vector = (0, 0, 0)):
        self._server = server
        self._model = model = env.model
        self._data = mujoco.MjData(model)
        self._colours = geom_colours(model)[:, :3]
        self._lit_colours = {model.geom(lamp.geom).id: lamp.colour for lamp in env.task.lamps}
        self._bodies: dict[int, viser.FrameHandle] = {}
        self._plain: dict[int, Any] = {}
        server.scene.add_frame(name, show_axes=False, position=np.array(offset, float))
        for body, geoms in group(visible_geoms(model).tolist(), lambda geom: int(model.geom_bodyid[geom])).items():
            self._bodies[body] = server.scene.add_frame(f"{name}/{body}", show_axes=False)
            self._add_geoms(f"{name}/{body}", geoms)

    def label_robot(self, text: str) -> None:
        """The label goes wherever the robot does."""
        pelvis = self._bodies[self._model.body("pelvis").id]
        self._server.scene.add_label(f"{pelvis.name}/label", text, position=(0, 0, 0.75))

    def show(self, qpos: np.ndarray, mocap_pos: np.ndarray, lit: np.ndarray) -> None:
        data = self._data
        data.qpos, data.mocap_pos = qpos, mocap_pos
        mujoco.mj_kinematics(self._model, data)
        with self._server.atomic():
            for body, frame in self._bodies.items():
                frame.position, frame.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
            for (geom, colour), is_lit in zip(self._lit_colours.items(), lit, strict=True):
                self._plain[geom].color = _as_bytes(colour if is_lit else self._colours[geom])

    def _add_geoms(self, name: str, geoms: list[int]) -> None:
        """Lamps change colour and wire racks can be seen through, so they are meshes of their own."""
        model = self._model
        scene = self._server.scene
        apart = [geom for geom in geoms if geom in self._lit_colours or is_wire(model, geom)]
        for geom in apart:
            mesh = merge_geoms(model, [geom])
            look: dict[str, Any] = {"opacity": _WIRE_OPACITY if is_wire(model, geom) else None}
            look["color"] = _as_bytes(self._colours[geom])
            self._plain[geom] = scene.add_mesh_simple(f"{name}/{geom}", mesh.vertices, mesh.faces, **look)
        for alike in group_geoms_by_visual_compat(model, [geom for geom in geoms if geom not in apart]):
            scene.add_mesh_trimesh(f"{name}/{alike[0]}", merge_geoms(model, alike))


def _as_bytes(colour: Any) -> tuple[int, ...]:
    return tuple(round(255 * float(channel)) for channel in colour)
