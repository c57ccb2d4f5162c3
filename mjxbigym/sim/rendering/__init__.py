"""A ray caster in JAX. It needs no OpenGL and draws the same pictures whichever engine moved the bodies."""

from mjxbigym.sim.rendering.camera import Camera
from mjxbigym.sim.rendering.renderer import RENDERER, Renderer

__all__ = ["RENDERER", "Camera", "Renderer"]
