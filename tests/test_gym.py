"""The Gymnasium environments."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import jax
import numpy as np
import pytest
from commands import TESTS
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal
from servers import STANDING

import mjxbigym
from mjxbigym.errors import UserError

EASY_TASK = str(TESTS / "easy_task.py")
REACH = "mjxbigym.gym:mjxbigym/reach_target_single-v0"


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.long
def test_gymnasiums_own_check_passes_on_a_registered_environment():
    check_env(gymnasium.make(REACH, wbc="builtin").unwrapped)


@pytest.mark.long
def test_a_demonstration_is_what_the_gym_shows_when_its_actions_are_taken():
    env = mjxbigym.make_gym("reach_target_single", frame_stack=2, wbc="builtin")
    (demo,) = env.get_demos(1)
    (obs, info) = env.reset(seed=1)
    assert obs["rgb"].shape == (3, 6, 84, 84)
    assert obs["state"].shape == (100,)
    assert info["substrate"]["engine"] == "native"
    assert_array_equal(env.render(), env.batched.observe(env.batched.reset([1])).rgb[0, 0])
    assert_array_equal(obs["rgb"][0, 3:], env.render().transpose(2, 0, 1))
    for step, action in enumerate(demo["action"]):
        assert_allclose(
            obs["state"][[*range(22), *range(50, 72)]], demo["obs"]["state"][step, np.r_[:22, 50:72]], atol=1e-3
        )
        assert (obs["rgb"] != demo["obs"]["rgb"][step]).mean() < 0.002
        obs, *ending, info = env.step(action)
        assert ending == [demo[name][step] for name in ("reward", "terminated", "truncated")]
    assert info["success"]
    assert info["termination"] == "success"
    assert info["discount"] == 0
    assert demo["success"]


@pytest.mark.long
def test_the_vector_gym_resets_each_slot_on_its_next_step_and_a_callable_scores_alike():
    env = mjxbigym.make_gym_vector(EASY_TASK, 3, wbc="builtin", pool_size=4)
    action = np.array(env.batched.normalize_action(STANDING))
    endings = {}
    env.reset(seed=620000)
    for step in range(1, 58):
        obs, _, terminated, truncated, info = env.step(np.tile(action, (3, 1)))
        assert obs in env.observation_space
        just_ended = {slot for slot, (at, _) in endings.items() if at == step - 1}
        assert {*np.flatnonzero(info.get("_substrate", []))} == just_ended
        endings |= {slot: (step, info["termination"][slot]) for slot in np.flatnonzero(terminated | truncated)}
    assert set(endings.values()) == {(50, "success"), (56, "timeout")}

    class Counting:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, obs):
            assert obs in env.single_observation_space
            assert jax.numpy.zeros(1).dtype == np.float64  # its own options hold in its own code
            return action

    with jax.enable_x64(True):
        result = mjxbigym.score(policy := Counting(), EASY_TASK, episodes=3, wbc="builtin")
    assert {row["episode"]: (row["length"], row["termination"]) for row in result.rows.to_pylist()} == endings
    assert policy.resets == 3
    with pytest.raises(UserError, match="must return 20 values"):
        mjxbigym.score(lambda obs: action[:3], EASY_TASK, episodes=1, wbc="builtin")


def vector(mode):
    settings = {"wbc": "builtin", "camera_shape": (12, 16), "frame_stack": 2, "pool_size": 3}
    return gymnasium.make_vec(REACH, 2, max_episode_steps=3, autoreset_mode=mode, **settings)


def test_a_restart_on_the_same_step_reports_what_the_step_would_have_shown_without_it(monkeypatch):
    restarting, plain = vector(AutoresetMode.SAME_STEP), vector("Disabled")
    for env in (restarting, plain):
        env.reset(seed=5)
        env.state = env.state.replace(steps=env.state.steps.at[1].set(1))
        monkeypatch.setattr(env.batched, "warm_up", None)  # no step may wait for one
        env.step(np.zeros((2, 20)))
    (obs, *flags, info), (last, *expected, _) = (env.step(np.zeros((2, 20))) for env in (restarting, plain))
    assert_array_equal(flags, expected)
    assert flags[2].tolist() == info["_final_obs"].tolist() == [False, True]
    assert info["final_info"]["truncation_reason"][1] == "time_limit"
    for key in ("rgb", "state"):
        assert_array_equal(info["final_obs"][1][key], last[key][1])
        assert_array_equal(obs[key][0], last[key][0])
    assert restarting.state.steps.tolist() == [2, 0]
    assert_array_equal(obs["state"][1, :50], obs["state"][1, 50:])  # a fresh stack


def test_a_masked_reset_leaves_the_other_slots_alone_and_a_seed_may_be_left_out():
    env = vector("Disabled")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.render()
    first, _ = env.reset(seed=[1, None])
    assert_array_equal(env.state.physics.mocap_pos[0], env.batched.layouts([1])[1][0])
    stepped, *_ = env.step(np.zeros((2, 20)))
    obs, info = env.reset(seed=[7, 1], options={"reset_mask": np.array([False, True])})
    for key in obs:
        assert_array_equal(obs[key], [stepped[key][0], first[key][0]])
    assert info["_substrate"].tolist() == [False, True]
    for mistake in ({"seed": [1]}, {"seed": -1}, {"options": {"reset_mask": [1, 0]}}, {"options": {"mask": None}}):
        with pytest.raises(UserError):
            env.reset(**mistake)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.long
def test_a_copy_goes_on_as_the_original_does_through_a_restart(twin_of):
    env = vector("SameStep")
    env.reset(seed=1)
    env.step(np.zeros((2, 20)))
    paths = [[each.step(np.full((2, 20), 0.3))[0] for _ in range(3)] for each in (twin_of(env), env)]
    jax.tree.map(assert_array_equal, *paths)


@pytest.mark.long
def test_a_forked_vector_environment_is_refused_and_does_not_hang():
    script = f"import gymnasium; gymnasium.make_vec({REACH!r}, 1, 'async', {{'context': 'fork'}}, wbc='builtin')"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "start processes by spawning" in finished.stderr


@pytest.fixture(scope="module")
def ported():
    """With upstream's keywords and its ranges."""
    keywords = {"camera_keys": ("left_wrist",), "camera_shape": (12, 16), "normalize_low_dim_obs": True}
    return mjxbigym.make_gym("reach_target_single", 2, action_ranges="upstream", wbc="builtin", **keywords)


def test_upstreams_ranges_ask_for_its_speeds_and_can_be_narrowed(ported):
    usual = ported.action_stats
    ported.reset(seed=1)
    *_, info = ported.step(np.full(20, 0.5))
    assert_allclose(ported.state.controller.velocity, [[0.5] * 3], atol=1e-6)
    assert info["event_progress"] is None
    ported.set_action_stats(usual["min"] / 2, usual["max"] / 2)
    ported.step(np.full(20, 2.0))
    ported.set_action_stats(usual["min"], usual["max"])
    assert_allclose(ported.state.controller.velocity, [[0.5] * 3], atol=1e-6)
    assert ported.render().shape == (12, 16, 3)


@pytest.mark.long
def test_demonstrations_come_in_the_environments_units_and_set_its_normalisation(ported):
    (demo,) = ported.get_demos(1)
    newest = demo["obs"]["state"][:, 50:]
    assert_allclose(newest.mean(0), 0, atol=1e-2)
    assert np.median(newest.std(0)) == pytest.approx(1, abs=1e-3)
    obs, _ = ported.reset(seed=1)
    assert_allclose(obs["state"], demo["obs"]["state"][0], atol=0.05)
    *_, info = [ported.step(action) for action in demo["action"]][-1]
    assert info["success"]


@pytest.mark.long
def test_images_that_are_not_decoded_are_rendered_when_indexed(ported, monkeypatch):
    whole = ported.get_demos(1)[0]["obs"]["rgb"]
    with monkeypatch.context() as patch:
        patch.setattr(ported.batched, "observe", None)
        lazy = ported.get_demos(1, decode_images=False)[0]["obs"]["rgb"]
    assert lazy.shape == whole.shape == (len(whole), 1, 6, 12, 16)
    for index in (0, -1, np.s_[40:3:-9], [5, 2, 5], np.s_[7, 0, 3:], np.s_[..., 2]):
        assert_array_equal(lazy[index], whole[index], strict=True)


def test_a_physics_error_is_given_as_the_reason(ported):
    ported.reset(seed=1)
    ported.state = ported.state.replace(physics=ported.state.physics.replace(qvel=ported.state.physics.qvel + np.nan))
    _, _, terminated, _, info = ported.step(np.zeros(20))
    assert terminated
    assert info["termination"] == info["truncation_reason"] == "physics_error"
