"""Layouts, scenes and success rules, against upstream's figures."""

import functools

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.env import actions


@functools.lru_cache(maxsize=4)
def make(task, scene="simple"):
    return mjxbigym.make(task, 1, "native", "builtin", scene=scene)


def at_rest(task):
    env = make(task)
    data = mujoco.MjData(env.model)
    data.qpos, data.mocap_pos = env.lay_out(620000)
    mujoco.mj_forward(env.model, data)
    return env, data


def goal_met(env, qpos, mocap_pos):
    state = env.restore(
        qpos[None], np.zeros((1, env.model.nv)), mocap_pos[None], np.zeros((1, len(env.task.lamps)), bool)
    )
    return bool(jax.vmap(env.task.goal.bind(env.model))(state.physics)[0])


def test_sizes_and_time_limits_are_upstreams():
    assert {
        name: (make(name).action_size, make(name).model.nq - 39, task.time_limit)
        for name, task in mjxbigym.TASKS.items()
    } == {
        "reach_target_single": (20, 0, 900),
        "reach_target_multi_modal": (20, 0, 700),
        "reach_target_dual": (20, 0, 700),
        "drawer_top_open": (20, 7, 1350),
        "drawer_top_close": (20, 7, 850),
        "dishwasher_close": (21, 4, 4650),
        "move_plate": (20, 7, 1700),
        "move_two_plates": (21, 14, 2300),
        "flip_cup": (21, 7, 1850),
        "flip_cutlery": (21, 14, 1950),
        "stack_blocks": (21, 21, 8750),
        "dishwasher_load_cups": (21, 18, 2000),
        "dishwasher_load_cutlery": (21, 25, 2650),
        "dishwasher_load_plates": (21, 18, 3150),
        "pick_box": (21, 8, 4400),
        "put_cups": (21, 17, 3000),
        "saucepan_to_hob": (21, 8, 4650),
        "sandwich_remove": (21, 30, 3150),
        "wall_cupboard_open": (21, 7, 1450),
        "wall_cupboard_close": (21, 7, 1700),
    }


@pytest.mark.parametrize(
    ("task", "seed", "targets"),
    [
        ("reach_target_single", 620000, [(0.45928, 0.08499, 0.77745)]),
        ("reach_target_multi_modal", 620001, [(0.49116, 0.01668, 0.82612)]),
        ("reach_target_dual", 620000, [(0.45928, 0.28499, 0.77745), (0.46949, -0.20411, 0.84911)]),
        ("reach_target_dual", 620001, [(0.49116, 0.21668, 0.82612), (0.41006, -0.27155, 0.76445)]),
    ],
)
def test_reach_layouts(task, seed, targets, scene):
    assert_allclose(make(task, scene).lay_out(seed)[1], targets, atol=1e-5)


@pytest.mark.parametrize(
    ("task", "seed", "spawn", "opening"),
    [
        ("drawer_top_open", 620000, (0.13186, 0.04249, -0.01968), 0.03961),
        ("drawer_top_open", 620001, (0.13823, 0.00834, 0.0228), 0.00573),
        ("drawer_top_close", 620000, (0.13186, 0.04249, -0.01968), 0.36261),
        ("drawer_top_close", 620001, (0.13823, 0.00834, 0.0228), 0.32873),
    ],
)
def test_drawer_layouts_survive_the_warm_up(task, seed, spawn, opening, scene):
    assert_allclose(make(task, scene).lay_out(seed)[0][[0, 1, 5]], spawn, atol=1e-5)
    assert_allclose(make(task, scene).reset([seed]).qpos[0, 39:], [0, 0, opening, 0, 0, 0, 0], atol=1e-5)


def test_dishwasher_starts_and_stays_wide_open():
    assert_allclose(make("dishwasher_close").reset([0]).qpos[0, 39:], [1.5708, 0.45, 0, 0.5], atol=1e-4)


@pytest.mark.parametrize(
    ("task", "inertias"),
    [
        ("drawer_top_close", [0.1408, 0.0654, 0.0654, 0.01003, 0.01003, 0.00104, 0.00104]),
        ("put_cups", [0.01003, 0.00124, 0.00124, 0.3, 0.3, 0.3]),
        ("dishwasher_close", [0.0001, 0.01476, 0.001, 0.00403]),
    ],
)
def test_moving_parts_have_upstreams_inertia(task, inertias):
    assert_allclose(make(task).model.dof_M0[39 : 39 + len(inertias)], inertias, rtol=0.01)


@pytest.mark.parametrize(
    ("task", "body", "point"),
    [
        ("drawer_top_close", "drawers/top_drawer", (0.612 - 0.36261, 0, 0.7263)),
        ("dishwasher_close", "dishwasher/door", (0.113, 0, 0.409)),
        ("dishwasher_close", "dishwasher/middle_tray", (0.223, 0, 0.93)),
        ("dishwasher_close", "dishwasher/bottom_tray", (0.131, 0, 0.75)),
    ],
)
def test_handles_are_where_upstream_has_them(task, body, point):
    env, data = at_rest(task)
    centres = data.geom_xpos[env.model.geom_bodyid == env.model.body(body).id]
    assert np.linalg.norm(centres - point, axis=1).min() < 1e-3


@pytest.mark.parametrize(("middle", "bottom", "stops_at"), [(0, 0.5, 89), (0.45, 0, 54), (0, 0.025, 16), (0, 0, None)])
def test_an_open_tray_stops_the_dishwasher_door_where_it_does_upstream(middle, bottom, stops_at):
    env, data = at_rest("dishwasher_close")
    data.qpos[1], data.qpos[2] = -3, 1.1  # the robot touches nothing
    touching = []
    for degrees in np.arange(90, -0.5, -0.5):
        data.qpos[39:] = np.radians(degrees), middle, 0, bottom
        mujoco.mj_fwdPosition(env.model, data)
        touching += [degrees] * (data.ncon > 0)
    assert touching[:1] == ([pytest.approx(stops_at, abs=2)] if stops_at else [])


@pytest.mark.parametrize(
    ("task", "joints", "met"),
    [
        ("drawer_top_open", {41: 0.343}, True),
        ("drawer_top_open", {41: 0.341, 40: 0.38}, False),
        ("drawer_top_close", {41: 0.037, 40: 0.2}, True),
        ("drawer_top_close", {41: 0.039}, False),
        ("dishwasher_close", {39: 0.078, 40: 0.022, 41: 2, 42: 0.024}, True),
        ("dishwasher_close", {39: 0.079, 40: 0, 42: 0}, False),
        ("dishwasher_close", {39: 0, 40: 0.023, 42: 0}, False),
        ("dishwasher_close", {39: 0, 40: 0, 42: 0.026}, False),
        ("wall_cupboard_open", {44: 1.414, 45: 1.414}, True),
        ("wall_cupboard_open", {44: 1.413, 45: 1.57}, False),
        ("wall_cupboard_open", {44: 1.57, 45: 1.413}, False),
        ("wall_cupboard_close", {44: 0.157, 45: 0.157}, True),
        ("wall_cupboard_close", {44: 0.158, 45: 0}, False),
        ("wall_cupboard_close", {44: 0, 45: 0.158}, False),
    ],
)
def test_joint_goals_and_their_near_misses(task, joints, met):
    env, data = at_rest(task)
    data.qpos[list(joints)] = list(joints.values())
    assert goal_met(env, data.qpos, data.mocap_pos) == met


@pytest.mark.parametrize(
    ("task", "spheres", "met"),
    [
        ("reach_target_single", [("left", 0.049)], True),
        ("reach_target_single", [("left", 0.051)], False),
        ("reach_target_single", [("right", 0)], False),
        ("reach_target_multi_modal", [("left", 0.049)], True),
        ("reach_target_multi_modal", [("right", 0.049)], True),
        ("reach_target_multi_modal", [("right", 0.051)], False),
        ("reach_target_dual", [("left", 0.049), ("right", 0.049)], True),
        ("reach_target_dual", [("left", 0.051), ("right", 0)], False),
        ("reach_target_dual", [("left", 0), ("right", 0.051)], False),
        ("reach_target_dual", [("right", 0), ("left", 0)], False),
    ],
)
def test_reach_goals_and_their_near_misses(task, spheres, met):
    env, data = at_rest(task)
    centres = np.array([data.site(f"{side}_end_effector").xpos + (0, 0, gap) for side, gap in spheres])
    assert goal_met(env, data.qpos, centres) == met


def test_the_green_sphere_changes_colour_only_while_the_red_one_is_reached():
    env = make("reach_target_dual")
    state = env.reset([0])
    action = env.normalize_action(actions.standing_action(20)[None])
    data = mujoco.MjData(env.model)
    data.qpos = state.qpos[0]
    mujoco.mj_forward(env.model, data)
    hands = np.array([data.site(f"{side}_end_effector").xpos for side in ("left", "right")])
    lit = []
    for reached in [(0, 1), (1, 1), (0, 0), (1, 0)]:
        centres = np.float32(np.where(np.array(reached)[:, None], hands, 5))[None]
        state = env.step(state.replace(physics=state.physics.replace(mocap_pos=centres)), action)
        lit.append(state.lit[0].tolist())
    assert lit == [[False, False], [True, True], [False, True], [True, False]]
    spheres = np.array([env.model.geom(f"{name}/sphere").id for name in ("red", "green")])
    assert_allclose(env.sensors._colours(state.lit)[0, spheres, :3], [(1, 0, 0), (0, 0.3, 0)])
