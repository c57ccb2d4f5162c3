"""The cameras, against MuJoCo's own ray casting."""

import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.env import actions
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.sim.rendering import raycast
from mjxbigym.sim.rendering.raycast import RayCaster


def mujoco_picture(model, data, camera):
    """Each pixel's geom and its brightness, from `mj_ray`."""
    axes = data.camera(camera).xmat.reshape(3, 3)
    geoms = np.zeros((84, 84), int)
    light = np.zeros((84, 84))
    geom = np.zeros(1, np.int32)
    normal = np.zeros(3)
    drawn = np.uint8([1, 1, 1, 0, 0, 0])
    casting = copy.copy(model)
    casting.geom_group[model.geom_castshadow == 0] = 3
    for row, column in np.ndindex(84, 84):
        ray = axes @ (np.array([column - 41.5, 41.5 - row, -42 / np.tan(np.radians(30))]))
        near = data.camera(camera).xpos + ray * 0.018 / (42 / np.tan(np.radians(30)))
        ray /= np.linalg.norm(ray)
        point = near + ray * mujoco.mj_ray(model, data, near, ray, drawn, True, -1, geom, normal) + 1e-4 * normal
        geoms[row, column] = geom[0]
        is_sunlit = mujoco.mj_ray(casting, data, point, np.array([0, 0, 1.0]), drawn, True, -1, geom) < 0
        light[row, column] = 0.3 + 0.6 * max(normal @ axes[:, 2], 0) + is_sunlit * max(normal[2], 0)
    return geoms, light


@pytest.mark.parametrize("task", ["reach_target_dual", "drawer_top_close", "dishwasher_close"])
def test_pictures_show_the_state_returned_with_them(task):
    """Covers the order of cameras and channels, the orientation, culling, shading and shadows."""
    env = mjxbigym.make(task, 1, "native", "builtin")
    env.model = copy.copy(env.model)
    env.model.geom_matid = -1  # `mj_ray` sees wire trays as solid
    env.sensors.renderer = RayCaster(env.model)
    physical = actions.standing_action(env.action_size)
    physical[actions.ARMS] = [-1, 0.6, 0.8, 0.6, 0.5, 0.3, 0.4, -0.5, -0.2, 0.3, -0.4, 0, 0.6, 0]
    states = [env.reset([3])]
    for _ in range(8):  # the arms are moving fast, so an image one step old would differ
        states.append(env.step(states[-1], env.normalize_action(physical[None])))

    data = mujoco.MjData(env.model)
    for state in (states[0], states[-1]):
        data.qpos = state.qpos[0]
        data.mocap_pos = state.physics.mocap_pos[0]
        mujoco.mj_forward(env.model, data)
        rgb = np.asarray(env.observe(state).rgb)
        assert rgb.shape == (1, 3, 84, 84, 3)
        assert rgb.dtype == np.uint8
        for image, camera in zip(rgb[0], ["head", "right_wrist", "left_wrist"], strict=True):
            geoms, light = mujoco_picture(env.model, data, camera)
            expected = 255 * np.clip(env.model.geom_rgba[geoms, :3] * light[..., None], 0, 1)
            on_solid = geoms > 0
            is_floor = abs(image[..., 2] - (image[..., 0] + 0.19 * 255 * light)) < 0.05 * 255 * light
            right = np.where(on_solid, abs(image - expected).max(-1) < 2, is_floor | (geoms < 0))
            assert on_solid.mean() > 0.05
            assert right.mean() > 0.995, camera


def test_cameras_are_mounted_as_upstreams():
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin")
    data = mujoco.MjData(env.model)
    data.qpos = env.reset([0]).qpos[0]
    mujoco.mj_forward(env.model, data)
    dips = [np.degrees(np.arcsin(data.camera(name).xmat[8])) for name in ("head", "left_wrist", "right_wrist")]
    assert_allclose(dips, [63, 48, 48], atol=1)
    assert np.linalg.norm(data.camera("left_wrist").xpos - data.camera("right_wrist").xpos) == pytest.approx(
        0.3, abs=0.005
    )


def test_a_picture_does_not_depend_on_its_batch():
    env = mjxbigym.make("reach_target_dual", 3, "native", "builtin")
    state = env.reset([1, 2, 3])
    alone = env.restore(state.qpos[1:2], state.physics.qvel[1:2], state.physics.mocap_pos[1:2], state.lit[1:2])
    together = np.asarray(env.observe(state).rgb)
    assert (np.asarray(env.observe(alone).rgb[0]) != together[1]).mean() < 1e-3
    assert (together[0] != together[1]).mean() > 0.01


def redrawn(env, state):
    """By a new renderer, which shares no trace with the environment's."""
    env.sensors.renderer = RayCaster(env.model)
    return np.int32(
        jax.jit(lambda physics: env.sensors.render(physics, state.lit, env.sensors.cameras(physics), 84, 84).rgb)(
            state.physics
        )
    )


@pytest.mark.long
def test_the_accelerator_path_draws_the_same_pictures():
    env = mjxbigym.make("drawer_top_close", 2, "native", "builtin")
    state = env.reset([1, 2])
    one_by_one = env.observe(state).rgb
    with tracing_for("gpu"):
        all_at_once = redrawn(env, state)
    assert (abs(all_at_once - one_by_one) > 1).mean() < 1e-3


@pytest.mark.long
def test_culling_changes_no_pixel(monkeypatch):
    env = mjxbigym.make("dishwasher_load_plates", 1, "native", "builtin")
    rng = np.random.default_rng(0)
    (qpos, mocap_pos) = env.lay_out(1)
    qpos = qpos + np.pad(rng.uniform(-0.8, 0.8, (12, 39)) * (np.arange(39) != 2), ((0, 0), (0, len(qpos) - 39)))
    state = env.restore(qpos, np.zeros((12, env.model.nv)), np.tile(mocap_pos, (12, 1, 1)), np.zeros((12, 0), bool))
    culled = np.int32(env.observe(state).rgb)
    monkeypatch.setattr(raycast._Placed, "in_tiles", lambda self, *_: jnp.ones((9, len(self.half)), bool))
    monkeypatch.setattr(raycast, "_above", lambda points, low, high: jnp.ones(len(low), bool))
    monkeypatch.setattr(raycast, "encloses", lambda shape, _: jnp.zeros(len(shape), bool))
    errors = abs(culled - redrawn(env, state))
    assert np.count_nonzero(errors.max(-1) > 1) <= 3  # of 254,000; an edge may round the other way


@pytest.mark.long
def test_wire_is_seen_through():
    env = mjxbigym.make("dishwasher_close", 1, "native", "builtin")
    qpos = env.lay_out(0)[0]
    qpos[:2] = 0.1, 0
    state = env.restore(qpos[None], np.zeros((1, 43)), np.zeros((1, 0, 3)), np.zeros((1, 0), bool))
    wire = redrawn(env, state)[0, 0]
    env.model.geom_matid = -1
    solid = redrawn(env, state)[0, 0]
    assert 0.2 < (wire != solid).any(-1).mean() < 0.8
