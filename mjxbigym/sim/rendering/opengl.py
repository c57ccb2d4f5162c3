"""`mujoco.Renderer`, which is upstream's own, called on the host from compiled code."""

import atexit
import copy
import math
import warnings
import weakref
from multiprocessing.pool import ThreadPool
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.sim.rendering.renderer import FARTHEST_DEPTH, Images, Renderer, Shots, overhead_light

# A context belongs to the thread that made it. This pool, unlike an executor, still works while Python exits.
_THREAD = ThreadPool(1)


class OpenGLRenderer(Renderer):
    edition, is_slow = "opengl-1", True

    def __init__(self, model: mujoco.MjModel):
        try:
            _THREAD.apply(_try_a_context)
        except Exception as error:  # each of MuJoCo's backends fails in its own way
            raise UserError(
                f"renderer=opengl cannot start OpenGL: {error!r:.150}. Set MUJOCO_GL=egl on a GPU, or install "
                "libosmesa6 and set MUJOCO_GL=osmesa."
            ) from error
        self._model = copy.copy(model)
        self._data = mujoco.MjData(model)
        self._by_size: dict[tuple[int, int], mujoco.Renderer] = {}
        weakref.finalize(self, _THREAD.apply_async, _close, [self._by_size]).atexit = False
        atexit.register(_THREAD.apply, _close, [self._by_size])

    def render(self, shots: Shots, height: int, width: int, depth: bool = False) -> Images:
        def on_its_thread(shots: Shots) -> Images:
            return _THREAD.apply(self._render, (jax.tree.map(np.asarray, shots), shapes))

        size = (len(shots.wanted), height, width)
        shapes: Any = Images(
            jax.ShapeDtypeStruct((*size, 3), jnp.uint8),  # type: ignore[arg-type]
            jax.ShapeDtypeStruct((*size, 1), jnp.float32) if depth else None,  # type: ignore[arg-type]
        )
        return jax.pure_callback(on_its_thread, shapes, shots)

    def release(self) -> None:
        _THREAD.apply(_close, [self._by_size])

    def _render(self, shots: Shots, shapes: Images) -> Images:
        model, data = self._model, self._data
        _, height, width, _ = shapes.rgb.shape
        if (height, width) not in self._by_size:
            model.vis.global_.offheight = height
            model.vis.global_.offwidth = width
            self._by_size[height, width] = mujoco.Renderer(model, height, width)
        renderer = self._by_size[height, width]
        images = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        for n in np.flatnonzero(shots.wanted):
            data.qpos = shots.physics.qpos[n]
            data.mocap_pos = shots.physics.mocap_pos[n]
            model.geom_rgba = shots.colours[n]
            if shots.light is not None:
                model.vis.headlight.ambient[:] = shots.light.ambient[n]
                model.light_diffuse[overhead_light(model)] = shots.light.overhead[n]
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(model, data)
            data.cam_xpos[0] = shots.camera.position[n]
            data.cam_xmat[0] = shots.camera.axes[n].ravel()
            model.cam_fovy[0] = math.degrees(2 * math.atan(shots.camera.half_height[n]))
            renderer.update_scene(data, camera=0)
            images.rgb[n] = renderer.render()
            if images.depth is not None:
                renderer.enable_depth_rendering()
                images.depth[n, ..., 0] = np.minimum(renderer.render(), FARTHEST_DEPTH)
                renderer.disable_depth_rendering()
        return images


def _close(renderers: dict[tuple[int, int], mujoco.Renderer]) -> None:
    while renderers:
        renderers.popitem()[1].close()


def _try_a_context() -> None:
    with warnings.catch_warnings(action="ignore"):  # GLFW warns before MuJoCo fails
        mujoco.Renderer(mujoco.MjSpec().compile(), 1, 1).close()
