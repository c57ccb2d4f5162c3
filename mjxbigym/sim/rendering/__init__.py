"""Three renderers behind one protocol. Nothing above `sim` knows which one runs."""

import importlib.util

import mujoco

from mjxbigym.errors import UserError, check_choice
from mjxbigym.sim.rendering.camera import Camera, RobotCameras
from mjxbigym.sim.rendering.renderer import Images, Light, Renderer, Shots, geom_colours
from mjxbigym.sim.rendering.solids import is_plain

__all__ = [
    "Camera",
    "Images",
    "Light",
    "Renderer",
    "RobotCameras",
    "Shots",
    "check_renderer",
    "choose_renderer",
    "geom_colours",
    "make_renderer",
]

RENDERERS = ("auto", "raycast", "warp", "opengl")


def check_renderer(name: str, scene: str) -> None:
    """Refuse what cannot run. It starts no device."""
    check_choice("renderer", name, RENDERERS)
    if (name, scene) == ("raycast", "upstream"):
        raise UserError("renderer=raycast draws only primitives, and scene=upstream has meshes. Leave out renderer=.")
    if (name == "warp" or (name, scene) == ("auto", "upstream")) and importlib.util.find_spec("warp") is None:
        raise UserError(
            "Meshes and textures are drawn by NVIDIA Warp. Install it with: pip install 'mujoco-mjx[warp]', "
            "or use renderer=opengl."
        )


def choose_renderer(name: str, model: mujoco.MjModel) -> str:
    """`auto` is the ray caster for a scene of primitives in flat colours, and Warp for any other."""
    if name == "auto":
        name = "raycast" if is_plain(model) else "warp"
    check_renderer(name, "simple")
    return name


def make_renderer(name: str, model: mujoco.MjModel) -> Renderer:
    """Each renderer's libraries load only when it is used."""
    name = choose_renderer(name, model)
    if name == "raycast":
        from mjxbigym.sim.rendering.raycast import RayCaster

        return RayCaster(model)
    if name == "opengl":
        from mjxbigym.sim.rendering.opengl import OpenGLRenderer

        return OpenGLRenderer(model)
    from mjxbigym.sim.rendering.mjx_warp import WarpRenderer

    return WarpRenderer(model)
