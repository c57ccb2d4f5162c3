"""The environment's contract: actions, observations, and how episodes end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.env import actions
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome

DRAWER = 41  # in qpos


@pytest.fixture(scope="module")
def env():
    return mjxbigym.make("drawer_top_close", 2, "native", "builtin")


@pytest.fixture(scope="module")
def start(env):
    return env.reset([620000, 620001])


def standing(env):
    return env.normalize_action(np.tile(actions.standing_action(env.action_size), (env.num_envs, 1)))


def run(env, state, steps):
    action = standing(env)
    for _ in range(steps):
        state = env.step(state, action)
    return state


def put(state, index, values):
    return state.replace(physics=state.physics.replace(qpos=state.qpos.at[:, index].set(jnp.array(values))))


def test_robot_has_upstreams_mass_and_joint_order(env):
    assert env.model.body("pelvis").subtreemass[0] == pytest.approx(34.132, abs=1e-3)
    names = [env.model.joint(index).name for index in (0, 3, 6, 12, 18, 21, 28, 30, 38)]
    assert names == [
        "pelvis_x",
        "pelvis_rx",
        "left_hip_pitch_joint",
        "right_hip_pitch_joint",
        "waist_yaw_joint",
        "left_shoulder_pitch_joint",
        "left_dex1_finger_joint_1",
        "right_shoulder_pitch_joint",
        "right_dex1_finger_joint_2",
    ]


def test_actions_map_to_the_demonstration_ranges():
    env = mjxbigym.make("dishwasher_close", wbc="builtin")
    assert_allclose(
        env.denormalize_action(-np.ones(21))[:7], [-0.35, -0.25, 0.4, -0.5, -0.2, -3.0892, -1.5882], atol=1e-6
    )
    highest = np.array(env.denormalize_action(np.ones(21)))
    assert_allclose(highest[[2, 4, 6, 13, 20]], [1, 0.8, 2.2515, 1.5882, 1], atol=1e-6)
    assert_allclose(standing(env)[0, [2, 4]], [0.13333, -0.6], atol=1e-5)


@pytest.mark.parametrize(
    ("task", "observed"), [("reach_target_dual", range(21, 39)), ("dishwasher_close", range(18, 39))]
)
def test_state_vector_has_upstreams_layout(task, observed):
    env = mjxbigym.make(task, wbc="builtin")
    qpos = np.arange(env.model.nq, dtype=np.float32)
    qvel = -np.arange(env.model.nv, dtype=np.float32)
    qpos[[28, 29, 37, 38]] = 0.0245, 0.0245, 0, 0
    indices = [*observed, 0, 1, 2, 5]
    expected = [*qpos[indices], *qvel[indices], 0, 0.6, 0, 1, 2, 5]
    assert_allclose(env.sensors.proprioception(qpos[None], qvel[None])[0], expected, atol=1e-7)
    assert env.state_size == len(expected)


def test_a_gripper_takes_twelve_steps_for_a_full_stroke():
    targets = jnp.full((1, 2), 0.0245)
    closing = np.ones((1, 20))
    path = []
    for _ in range(13):
        path.append(float((targets := actions.move_fingers(targets, closing))[0, 0]))
    assert_allclose(path, [*(0.0245 - 0.004 * np.arange(1, 12)), -0.02, -0.02], atol=1e-7)


def test_reset_depends_on_the_seed_alone(env, start):
    run(env, start, 3)
    swapped = env.reset([620001, 620000])
    jax.tree.map(lambda a, b: assert_array_equal(a, b[::-1]), start, swapped)


def test_step_is_the_same_under_jit_and_scan(env, start):
    action = standing(env)
    scanned, _ = jax.jit(lambda s: jax.lax.scan(lambda s, _: (env.step(s, action), None), s, length=5))(start)
    assert_allclose(scanned.qpos, run(env, start, 5).qpos, atol=1e-5)


def test_success_needs_fifty_unbroken_steps_and_then_the_episode_stays_put(env, start):
    state = run(env, put(start, DRAWER, [0.03, 0.03]), 30)
    state = put(run(env, put(state, DRAWER, [0.03, 0.045]), 1), DRAWER, [0.03, 0.03])  # the second is broken once
    state = run(env, state, 18)
    assert state.held.tolist() == [49, 18]
    assert state.done.tolist() == [False, False]
    state = run(env, state, 1)
    assert state.reward.tolist() == [1, 0]
    assert state.outcome.tolist() == [Outcome.SUCCESS, Outcome.RUNNING]
    later = run(env, state, 31)
    assert later.reward.tolist() == [0, 1]
    assert later.steps.tolist() == [50, 81]
    assert_array_equal(later.qpos[0], state.qpos[0])


def test_a_fall_is_latched_and_spoils_a_success_without_ending_the_episode(env, start):
    away = put(start, 0, [-2, -2])
    tipped = env.step(put(put(away, 2, [1.1, 1.1]), 4, [np.radians(56), np.radians(45)]), standing(env))
    assert tipped.fell.tolist() == [True, False]
    assert tipped.done.tolist() == [False, False]
    state = run(env, put(tipped.replace(physics=start.physics, controller=start.controller), DRAWER, [0, 0]), 50)
    assert state.reward.tolist() == [1, 1]
    assert state.outcome.tolist() == [Outcome.FELL, Outcome.SUCCESS]


def test_the_time_limit_truncates_but_success_on_its_last_step_terminates(env, start):
    state = put(start, DRAWER, [0.3, 0]).replace(steps=jnp.array([849, 849]), held=jnp.array([0, 49]))
    state = run(env, state, 1)
    assert state.truncated.tolist() == [True, False]
    assert state.terminated.tolist() == [False, True]
    assert state.outcome.tolist() == [Outcome.TIMEOUT, Outcome.SUCCESS]


def test_straying_ten_metres_terminates(env, start):
    assert run(env, put(start, 0, [-10.1, -9.9]), 1).outcome.tolist() == [Outcome.TERMINATED, Outcome.RUNNING]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (np.zeros((2, 21)), r"shape \(num_envs, 20\) = \(2, 20\), not \(2, 21\)"),
        (np.zeros(20), r"not \(20,\)"),
        (np.where(np.arange(40).reshape(2, 20) == 23, np.nan, 0), "slot 3 of environment 1 is nan"),
        (np.full((2, 20), np.inf), "must be finite"),
    ],
)
def test_bad_actions_are_refused(env, start, action, message):
    with pytest.raises(UserError, match=message):
        env.step(start, action)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_under_jit_a_non_finite_action_ends_only_its_own_episode(env, start, value):
    state = jax.jit(env.step)(start, standing(env).at[1, 5].set(value))
    assert state.outcome.tolist() == [Outcome.RUNNING, Outcome.PHYSICS_ERROR]
    assert np.isfinite(state.qpos).all()


@pytest.mark.parametrize(
    ("seeds", "message"), [([1], "one seed per environment"), ([1, -1], "whole number"), ([1, 2.5], "whole number")]
)
def test_bad_seeds_are_refused(env, seeds, message):
    with pytest.raises(UserError, match=message):
        env.reset(seeds)


@pytest.mark.parametrize("seeds", [620000, np.int64(620000), jnp.array([620000, 620001]), range(620000, 620002)])
def test_seeds_may_be_one_integer_or_any_array(env, start, seeds):
    assert_array_equal(env.reset(seeds).qpos, start.qpos)


def test_a_traced_reset_points_to_the_traceable_one(env):
    with pytest.raises(UserError, match="make_autoreset"):
        jax.jit(env.reset)(jnp.array([1, 2]))


def test_a_users_jax_options_change_nothing(env, start):
    action = np.float64(standing(env))
    expected = env.observe(env.step(start, action))
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = env.observe(env.step(env.reset([620000, 620001]), action))
    jax.tree.map(lambda a, b: assert_array_equal(a, b, strict=True), found, expected)


def test_progress_names_each_term_of_the_goal():
    env = mjxbigym.make("dishwasher_close", 3, "native", "builtin")
    qpos, mocap_pos, _ = env.layouts(range(3))
    names = [env.model.joint(index).name for index in range(39, env.model.njnt)]
    qpos[1, 39] = 0
    qpos[2, 39:] = 0
    state = env.restore(qpos, np.zeros((3, env.model.nv)), mocap_pos, np.zeros((3, 0), bool))
    terms = env.progress(state)
    (of_first_joint,) = (met for name, met in terms.items() if names[0] in name)
    assert of_first_joint.tolist() == [False, True, True]
    assert np.all(list(terms.values()), axis=0).tolist() == [False, False, True]
