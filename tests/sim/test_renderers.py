"""The three renderers against each other, and against colours that were measured in upstream's images."""

import functools
from dataclasses import replace

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.demos.store import scripted_demos
from mjxbigym.errors import UserError
from mjxbigym.sim.props.loose import loose_object
from mjxbigym.sim.rendering import Camera, mjx_warp
from mjxbigym.sim.scene import Prop
from mjxbigym.tasks.draws import turned
from mjxbigym.tasks.task import Layout

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("renderers")]  # they share Warp's compiled kernels
LOOKS = [("simple", "raycast"), ("upstream", "warp"), ("upstream", "opengl")]


@functools.lru_cache(maxsize=3)
def make(task, scene, renderer):
    return mjxbigym.make(task, 1, "native", "builtin", scene=scene, renderer=renderer)


@pytest.fixture(params=LOOKS, ids="-".join)
def look(request):
    for needed in {"models_folder": "upstream", "opengl": "opengl"}.items():
        if needed[1] in request.param:
            request.getfixturevalue(needed[0])
    return request.param


@functools.cache
def start(task):
    """With any drawers shut."""
    env = make(task, "simple", "raycast")
    state = env.reset([620000])
    qpos = state.qpos.at[:, 39:].set(0) if "drawer" in task else state.qpos
    return env.restore(qpos, state.physics.qvel, state.physics.mocap_pos, state.lit)


def head_colour_at(task, look, points, size=336):
    """The median colour of the pixels in which the head camera sees these points of the world."""
    env = make(task, *look)
    state = start(task)
    camera = jax.tree.map(lambda field: field[:, :1], env.sensors.cameras(state.physics))
    image = np.asarray(
        jax.jit(env.sensors.render, static_argnums=(3, 4))(state.physics, state.lit, camera, size, size).rgb
    )[0, 0]
    x, y, z = ((np.array(points) - camera.position[0, 0]) @ camera.axes[0, 0]).T
    focal = size / 2 / camera.half_height[0, 0]
    return np.median(image[np.int32(size / 2 + focal * y / z), np.int32(size / 2 - focal * x / z)], axis=0)


def test_floor_handle_and_table_have_upstreams_colours(look):
    tiles = sorted(head_colour_at("reach_target_dual", look, [(0.7, y, 0)]).tolist() for y in (-0.1, 0.1))
    assert_allclose(tiles, [(46, 94, 139), (94, 139, 187)], atol=10)
    top = head_colour_at("move_plate", look, [(0.45, y, 0.7) for y in (-0.03, 0, 0.03)])
    assert top.mean() == pytest.approx(191, abs=10)
    handle = head_colour_at("drawer_top_open", look, [(0.612, y, 0.7323) for y in (-0.02, 0, 0.02)])
    print(look, tiles, top, handle)
    assert_allclose(handle, 0.475 * 0.82 * 255, atol=7)  # in the worktop's shadow, where a program finds 86 to 106


@pytest.mark.parametrize("task", ["reach_target_single", "dishwasher_close"])
def test_warp_and_the_simple_scene_are_near_upstreams_own_pictures(models_folder, opengl, task):
    simple = make(task, *LOOKS[0])
    (demo,) = scripted_demos(simple, 1)
    state = demo.at(simple, np.int32(len(demo) * np.array([0.1, 0.4, 0.7, 1])))
    ours, warps, theirs = (np.int32(make(task, *look).observe(state).rgb) for look in LOOKS)
    assert abs(warps - theirs).mean() < 9
    assert abs(ours - theirs).mean() < 25


def test_warps_floor_does_not_sparkle(models_folder):
    """As a camera that looks to the horizon creeps forward by 2 mm, no pixel of the floor jumps."""
    env = make("reach_target_dual", *LOOKS[1])
    state = start("reach_target_dual")
    cameras = [Camera.looking_at((9, 3, 0), (1 + 0.002 * step, 0, 1), fovy=60) for step in range(3)]
    cameras = jax.tree.map(lambda *fields: np.stack(fields)[None], *cameras)
    floor = np.int32(env.sensors.render(state.physics, state.lit, cameras, 84, 84).rgb)[0, :, 42:]
    assert np.ptp(floor[..., 2]) > 40
    assert abs(np.diff(floor, axis=0)).max() < 20


def test_a_renderer_runs_inside_a_compiled_loop_follows_the_lamps_and_skips_what_is_not_wanted(look):
    env = make("reach_target_dual", *look)
    state = jax.tree.map(lambda rows: rows.repeat(2, axis=0), start("reach_target_dual"))

    def observe(_, lit):
        return None, env.observe(state.replace(lit=lit), np.array([False, True])).rgb

    dim, bright = np.int32(
        jax.jit(lambda lit: jax.lax.scan(observe, None, lit)[1])(np.repeat([0, 1], 4).reshape(2, 2, 2) > 0)
    )
    assert not dim[0].any()
    assert_array_equal(dim[1], env.observe(state).rgb[0])
    red = (dim[1, 0, ..., 0] > 40) & (dim[1, 0, ..., 2] < 20)
    assert red.sum() > 20
    assert bright[1, 0][red, 0].mean() > 2 * dim[1, 0][red, 0].mean()


def test_warp_draws_a_whole_batch_at_once_as_it_does_a_picture_on_each_core(models_folder, monkeypatch):
    """At once is how it runs on a GPU."""
    env = make("reach_target_dual", *LOOKS[1])
    state = make("reach_target_dual", *LOOKS[0]).warm_up([1, 2])
    by_core = np.asarray(env.observe(state).rgb)
    assert (by_core[0] != by_core[1]).mean() > 0.01
    monkeypatch.setattr(mjx_warp, "_is_on_cpu", lambda: False)
    assert_array_equal(env.replace().observe(state).rgb, by_core)


def painted_pyramid():
    spec, body = loose_object(0.1, (0, 0, 0), [1e-3] * 3)
    spec.add_mesh(name="pyramid", uservert=[-0.2, -0.2, 0, 0.2, -0.2, 0, 0.2, 0.2, 0, -0.2, 0.2, 0, 0, 0, 0.2])
    kind = mujoco.mjtTexture.mjTEXTURE_2D
    flat = mujoco.mjtBuiltin.mjBUILTIN_FLAT
    spec.add_texture(name="paint", type=kind, builtin=flat, rgb1=(0, 0.5, 0), width=8, height=8)
    spec.add_material(name="paint", specular=0).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "paint"
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="pyramid", material="paint")
    return spec


def test_a_users_task_may_have_meshes_and_textures():
    task = replace(
        mjxbigym.TASKS["reach_target_single"],
        name="mine",
        props=(*mjxbigym.TASKS["reach_target_single"].props, Prop("pyramid", painted_pyramid)),
        layout=lambda rng: Layout(poses={"pyramid": ((0.7, 0, 0), turned("Z", 0))}),
    )
    env = mjxbigym.make(task, wbc="builtin")
    red, green, blue = np.moveaxis(np.int32(env.observe(env.reset([0])).rgb[0, 0]), 2, 0)
    assert env.config.renderer == "warp"
    assert ((green > 100) & (red + blue < 10)).sum() > 100
    with pytest.raises(UserError, match="draws only primitives, and body 'pyramid' has others"):
        mjxbigym.make(task, wbc="builtin", renderer="raycast")
