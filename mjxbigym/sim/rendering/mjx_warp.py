"""MuJoCo Warp's batch renderer, called from compiled code. It draws meshes, textures and shadows, on a GPU or a CPU."""

import copy
import queue
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import mujoco
import numpy as np
import warp
from mujoco.mjx.third_party import mujoco_warp
from PIL import Image

from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.sim.rendering.backdrop import floor_colour
from mjxbigym.sim.rendering.camera import Camera, apply
from mjxbigym.sim.rendering.renderer import FARTHEST_DEPTH, Images, Renderer, Shots, overhead_light
from mjxbigym.sim.warp_runtime import UNCAPTURED, Buffers, buffers, capture
from mjxbigym.sim.world import AMBIENT, FLOOR

# Warp has no mip-maps, so fine patterns would sparkle. Textures are shrunk to this many texels for each row of pixels.
_TEXELS = 2
# No one size suits the floor, which is both near and far. Warp draws it in plain red, from which we read the light that
# falls on it, and the pattern is then computed for each pixel.
_BARE_FLOOR = 0.5
_BARE_FLOOR_UNDER_ANY_LIGHT = 0.4  # which the brightest of them does not saturate


class WarpRenderer(Renderer):
    edition = "warp-1"

    def __init__(self, model: mujoco.MjModel):
        self.is_slow = on_cpu()
        self._floor = model.geom(FLOOR).id
        self._overhead = overhead_light(model)
        self._lights = np.array([model.light_ambient, model.light_diffuse], np.float32)
        self._buffers = Buffers(self, partial(_make_batch, copy.copy(model)))  # whose `vis` may yet be edited

    def render(self, shots: Shots, height: int, width: int, depth: bool = False) -> Images:
        physics = shots.physics
        camera = shots.camera
        count = len(shots.wanted)
        fovy = jnp.degrees(2 * jnp.arctan(camera.half_height))
        pose = (field[:, None] for field in (camera.position, camera.axes, fovy))
        red = _BARE_FLOOR if shots.light is None else _BARE_FLOOR_UNDER_ANY_LIGHT
        colours = shots.colours.at[:, self._floor, :3].set(jnp.array([red, 0, 0]))
        rows = (
            physics.qpos,
            physics.mocap_pos,
            colours,
            *self._light_colours(shots),
            *pose,
            shots.wanted.astype(jnp.int32),
        )
        packed, segments, depths = _render(self._buffers.number, *rows, output_dims=(count, height, width))
        images = jax.lax.bitcast_convert_type(packed, jnp.uint8)[..., 2::-1]  # blue comes first
        images = jax.vmap(partial(_tile_floor, red))(camera, images, segments[..., 0] == self._floor)
        wanted = shots.wanted[:, None, None, None]
        depths = jnp.where(depths > 0, jnp.minimum(depths, FARTHEST_DEPTH), FARTHEST_DEPTH)[..., None]  # 0 is the sky
        return Images(jnp.where(wanted, images, 0), jnp.where(wanted, depths, 0) if depth else None)

    def release(self) -> None:
        self._buffers.release()

    def _light_colours(self, shots: Shots) -> tuple[jax.Array, jax.Array]:
        """Return each light's ambient and diffuse colour, [P, nlight, 3]."""
        ambient, diffuse = (jnp.tile(colours, (len(shots.wanted), 1, 1)) for colours in self._lights)
        if shots.light is not None:
            # The headlight is compiled into Warp's kernel, so the overhead light makes up the difference.
            ambient = ambient.at[:, self._overhead].set(shots.light.ambient[:, None] - AMBIENT)
            diffuse = diffuse.at[:, self._overhead].set(shots.light.overhead[:, None])
        return ambient, diffuse


class _Batch:
    """Draws `count` images at once. Each is a world to Warp, seen by the model's first camera."""

    def __init__(self, model: mujoco.MjModel, count: int, height: int, width: int):
        self._model = mujoco_warp.put_model(model)
        self._data = mujoco_warp.make_data(model, count, nconmax=1, njmax=1)
        self._model.geom_rgba = warp.zeros((count, model.ngeom), warp.vec4)
        self._model.light_ambient = warp.zeros((count, model.nlight), warp.vec3)
        self._model.light_diffuse = warp.zeros((count, model.nlight), warp.vec3)
        self._model.cam_fovy = warp.zeros((count, 1), float)
        self._position = warp.zeros((count, 1), warp.vec3)
        self._axes = warp.zeros((count, 1), warp.mat33)
        self._context = mujoco_warp.create_render_context(
            model,
            count,
            (width, height),
            render_rgb=True,
            render_depth=True,
            render_seg=True,
            cam_active=[0],
            use_precomputed_rays=False,
            render_skybox=True,
            use_shadows=True,
            shadow_light_fraction=0.0,
        )
        self._graph = capture(self._launch_kernels)

    def render(self, rows: list[Any], wanted: Any, images: Any, segments: Any, depths: Any) -> None:
        data, model = self._data, self._model
        colours = model.geom_rgba, model.light_ambient, model.light_diffuse
        inputs = data.qpos, data.mocap_pos, *colours, self._position, self._axes, model.cam_fovy
        for kept, given in zip(inputs, rows, strict=True):
            warp.copy(kept, given)
        warp.capture_launch(self._graph)
        warp.copy(images, self._context.rgb_data)
        warp.copy(segments, self._context.seg_data)
        warp.copy(depths, self._context.depth_data)

    def _launch_kernels(self) -> None:
        for stage in (mujoco_warp.kinematics, mujoco_warp.com_pos, mujoco_warp.camlight):
            stage(self._model, self._data)
        posed = copy.copy(self._data)
        posed.cam_xpos = self._position
        posed.cam_xmat = self._axes
        mujoco_warp.refit_bvh(self._model, posed, self._context)
        mujoco_warp.render(self._model, posed, self._context)


class _Threads:
    """Warp runs a kernel on one core of a CPU, so each core draws images of its own. Unwanted ones are skipped."""

    def __init__(self, model: mujoco.MjModel, count: int, height: int, width: int):
        self._idle: queue.SimpleQueue[_Batch] = queue.SimpleQueue()
        for _ in range(count):
            self._idle.put(_Batch(model, 1, height, width))
        self._pool = ThreadPoolExecutor(count, "warp")

    def render(self, rows: list[Any], wanted: Any, *outputs: Any) -> None:
        def render_one(n: int) -> None:
            batch = self._idle.get()
            try:
                batch.render(
                    [row[n : n + 1] if row.size else row for row in rows],
                    None,
                    *(output[n : n + 1] for output in outputs),
                )
            finally:
                self._idle.put(batch)

        list(self._pool.map(render_one, np.flatnonzero(wanted.numpy()).tolist()))


def _tile_floor(bare_red: float, camera: Camera, image: jax.Array, on_floor: jax.Array) -> jax.Array:
    height, width = on_floor.shape
    rows, columns = np.indices((height, width), np.float32) + 0.5
    x, y = camera.on_image_plane(rows, columns, height, width)
    directions = jnp.unstack(apply(camera.axes, jnp.stack([x, y, -jnp.ones_like(x)], axis=-1)), axis=-1)
    tiles = jnp.stack(floor_colour(camera.position, directions, 2 * camera.half_height / height), axis=-1)
    red, highlight, _ = jnp.split(image.astype(jnp.float32), 3, axis=-1)
    lit = jnp.clip(tiles * (red - highlight) / bare_red + highlight + 0.5, 0, 255)
    return jnp.where(on_floor[..., None], lit.astype(jnp.uint8), image)


def _is_on_cpu() -> bool:
    return warp.get_device().is_cpu


def _make_batch(model: mujoco.MjModel, count: int, height: int, width: int) -> _Batch | _Threads:
    kind = _Threads if _is_on_cpu() else _Batch
    return kind(_with_filtered_textures(model, height), count, height, width)


def _with_filtered_textures(model: mujoco.MjModel, rows: int) -> mujoco.MjModel:
    model = copy.copy(model)
    model.material(FLOOR).texid = -1
    for number in np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_2D):
        texture = model.texture(number)
        most = _TEXELS * rows
        height, width = (min(int(side[0]), most) for side in (texture.height, texture.width))
        channels = [
            Image.fromarray(c).resize((width, height), Image.Resampling.BOX) for c in np.moveaxis(texture.data, 2, 0)
        ]
        shrunk = np.dstack([np.asarray(channel) for channel in channels]).ravel()
        start = model.tex_adr[number]
        model.tex_data[start : start + len(shrunk)] = shrunk
        model.tex_height[number], model.tex_width[number] = height, width
    return model


def _batch_for(number: int, images: Any) -> _Batch | _Threads:
    count, height, width = images.shape
    return buffers(number).of_shape(joblib.cpu_count() if _is_on_cpu() else count, height, width)


def _render_shots(
    number: int,
    qpos: warp.array2d[float],
    mocap_pos: warp.array2d[warp.vec3],
    colours: warp.array2d[warp.vec4],
    ambient: warp.array2d[warp.vec3],
    diffuse: warp.array2d[warp.vec3],
    position: warp.array2d[warp.vec3],
    axes: warp.array2d[warp.mat33],
    fovy: warp.array2d[float],
    wanted: warp.array[int],
    images: warp.array3d[warp.uint32],
    segments: warp.array3d[warp.vec2i],
    depths: warp.array3d[float],
) -> None:
    rows = [qpos, mocap_pos, colours, ambient, diffuse, position, axes, fovy]
    _batch_for(number, images).render(rows, wanted, images, segments, depths)


_render = warp.jax_callable(_render_shots, 3, UNCAPTURED)
