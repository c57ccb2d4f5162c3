import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.demos import store
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.replay import Replay
from mjxbigym.rollout import IdlePolicy, play
from mjxbigym.sim.engines import MAX_CONTACTS
from mjxbigym.training.loading import fit_scaling, load_replay
from mjxbigym.types import Horizon


@functools.cache
def two_demos(task):
    env = mjxbigym.make(task, 2, "native", "builtin")
    return env, store.scripted_demos(env, 2)


def busiest_frame(model, episode):
    data, most = mujoco.MjData(model), 0
    for data.qpos in episode.qpos:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        most = max(most, data.ncon)
    return most


@pytest.mark.parametrize("task", mjxbigym.TASKS)
def test_demonstrations_succeed_differ_and_keep_to_the_operators_limits(task):
    env, demos = two_demos(task)
    assert [(demo.seed, demo.outcome) for demo in demos] == [(1, Outcome.SUCCESS), (2, Outcome.SUCCESS)]
    assert abs(demos[0].action[:80] - demos[1].action[:80]).max() > 0.02
    limits = np.r_[0.014, 0.014, 0.004, 0.014, [0.016] * env.task.torso_pitch, [0.12] * 14, 1, 1]
    for demo in demos:
        assert len(demo) < env.task.time_limit / 2
        assert (abs(np.diff(env.denormalize_action(demo.action), axis=0)) <= limits + 1e-5).all()
        assert busiest_frame(env.model, demo) <= 2 * MAX_CONTACTS // 3  # S2: the smallest share of any engine


def test_replaying_the_actions_gives_the_recorded_states_and_a_shift_does_not():
    """D4. It also shows that the demonstrator acts through nothing but its actions."""
    env, (demo, _) = two_demos("drawer_top_open")
    state, replayed = env.reset([demo.seed] * 2), []
    for aligned, shifted in zip(demo.action, np.roll(demo.action, -1, axis=0), strict=True):
        replayed.append((state := env.step(state, np.stack([aligned, shifted]))).qpos)
    error = abs(np.stack(replayed, axis=1) - demo.qpos[1:]).max((1, 2))
    assert error[0] < 1e-3
    assert error[1] > 0.02
    assert state.outcome[0] == Outcome.SUCCESS


def test_replay_pairs_each_observation_with_the_action_taken_from_it():
    """D4."""
    env, demos = two_demos("reach_target_single")
    replay, scaling = Replay(50, 20, sum(len(demo) + 1 for demo in demos)), fit_scaling(env, demos)
    stored, demo = load_replay(replay, env, demos, scaling), demos[1]
    steps = jnp.arange(len(demo))
    batch = replay.gather(stored, jnp.full(len(demo), len(demos[0]) + 1), steps + 1, 1, Horizon(discount=0.9))
    assert_array_equal(batch.action[:, 0], demo.action)
    assert batch.reward.tolist() == [0] * (len(demo) - 1) + [1]
    assert_allclose(batch.discount, [0.9] * (len(demo) - 1) + [0])

    state = env.reset([demo.seed] * 2)
    for step, action in enumerate(demo.action[:70]):
        if step in (0, 40, 69):
            live = jax.tree.map(lambda rows: rows[0], scaling.standardise(env.observe(state)))
            assert_allclose(batch.observation.state[step], live.state, atol=0.02)
            assert (batch.observation.rgb[step] != live.rgb).mean() < 0.002
            assert step == 0 or (batch.next_observation.rgb[step] != live.rgb).mean() > 0.02
        state = env.step(state, np.stack([action] * 2))


def test_demonstrations_come_from_the_cache_the_second_time(monkeypatch):
    env, demos = two_demos("reach_target_single")
    monkeypatch.setattr(store, "play", None)
    assert_array_equal(store.scripted_demos(env, 1)[0].action, demos[0].action)


def test_a_damaged_or_newer_episode_file_is_named(tmp_path):
    path = tmp_path / "1.npz"
    two_demos("reach_target_single")[1][0].save(path)
    np.savez(tmp_path / "newer.npz", **dict(np.load(path)) | {"format_version": 2})
    with pytest.raises(UserError, match="newer mjxbigym"):
        Episode.load(tmp_path / "newer.npz")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match=r"1\.npz is not a readable episode"):
        Episode.load(path)


@pytest.mark.slow
@pytest.mark.parametrize("task", mjxbigym.TASKS)
def test_on_the_evaluation_seeds_the_demonstrator_succeeds_and_idle_never_does(groot_folder, task):
    env, seeds = mjxbigym.make(task, 100, "native", "groot"), range(620000, 620100)
    episodes = list(play(env, ScriptedPolicy(env), seeds))
    successes = sum(episode.outcome == Outcome.SUCCESS for episode in episodes)
    contacts = max(busiest_frame(env.model, episode) for episode in episodes)
    print(f"{task}: {successes} successes, median {np.median([*map(len, episodes)])} steps, {contacts} contacts")
    assert successes >= 90
    assert contacts <= 2 * MAX_CONTACTS // 3
    assert {episode.outcome for episode in play(env, IdlePolicy(env), seeds)} == {Outcome.TIMEOUT}
