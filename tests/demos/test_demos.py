import csv
import dataclasses
import functools
import itertools
import threading

import jax
import jax.numpy as jnp
import joblib
import mujoco
import numpy as np
import pytest
from commands import ROOT
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.demos import store, workers
from mjxbigym.demos.scripted.arms import arms_model
from mjxbigym.demos.scripted.handling import until_lifted
from mjxbigym.demos.scripted.operator import Operator
from mjxbigym.demos.scripted.skills import move_hand, pointing
from mjxbigym.env.episode import Episode, state_vectors
from mjxbigym.errors import UserError
from mjxbigym.policies.idle import IdlePolicy
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.host_loop import play
from mjxbigym.training.loading import load_replay
from mjxbigym.training.replay import Replay
from mjxbigym.types import Horizon, Normalizer

pytestmark = pytest.mark.long


@functools.cache
def two_demos(task):
    env = mjxbigym.make(task, 2, "native", "builtin")
    return env, store.scripted_demos(env, 2)


def busiest_frame(model, episode):
    data = mujoco.MjData(model)
    most = 0
    data.mocap_pos = episode.mocap_pos
    for data.qpos in episode.qpos:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        most = max(most, data.ncon)
    return most


QUICK = ["reach_target_single", "drawer_top_open", "dishwasher_close", "move_plate", "flip_cup", "wall_cupboard_close"]


@pytest.mark.parametrize(
    "task", [task if task in QUICK else pytest.param(task, marks=pytest.mark.slow) for task in mjxbigym.TASKS]
)
def test_demonstrations_succeed_differ_and_keep_to_the_operators_limits(task):
    env, demos = two_demos(task)
    assert [demo.outcome for demo in demos] == [Outcome.SUCCESS] * 2
    assert demos[1].seed == 2 or task not in QUICK  # `make demonstrators` measures how often the others fail
    assert abs(demos[0].action[:80] - demos[1].action[:80]).max() > 0.02
    limits = np.r_[0.014, 0.014, 0.004, 0.014, [0.016] * env.task.torso_pitch, [0.12] * 14, 1, 1]
    for demo in demos:
        assert len(demo) < 0.7 * env.task.time_limit
        assert (abs(np.diff(env.denormalize_action(demo.action), axis=0)) <= limits + 1e-5).all()
        assert busiest_frame(env.model, demo) <= env.max_contacts


def test_default_buffers_hold_the_busiest_frame_that_was_measured():
    """`mjx_jax` has the least room: two thirds for ordinary contacts, and a third for the pads. It runs one scene."""
    rows = list(csv.DictReader((ROOT / "docs" / "demonstrators.csv").read_text().splitlines()))
    assert [row["task"] for row in rows[::2]] == [row["task"] for row in rows[1::2]] == list(mjxbigym.TASKS)
    for row in rows:
        room = mjxbigym.TASKS[row["task"]].max_contacts
        ordinary, pads = int(row["most_contacts"]), int(row["most_pad_contacts"])
        assert ordinary + pads <= room, row
        assert row["scene"] == "upstream" or (ordinary <= 2 * (room // 3) and pads <= room // 3), row


def test_replaying_the_actions_gives_the_recorded_states_and_a_shift_does_not():
    """It also shows that the demonstrator acts through nothing but its actions."""
    env, (demo, _) = two_demos("drawer_top_open")
    state = env.reset([demo.seed] * 2)
    replayed = []
    for aligned, shifted in zip(demo.action, np.roll(demo.action, -1, axis=0), strict=True):
        replayed.append((state := env.step(state, np.stack([aligned, shifted]))).qpos)
    error = abs(np.stack(replayed, axis=1) - demo.qpos[1:]).max((1, 2))
    assert error[0] < 1e-3
    assert error[1] > 0.02
    assert state.outcome[0] == Outcome.SUCCESS


def test_replay_pairs_each_observation_with_the_action_taken_from_it():
    env, demos = two_demos("reach_target_single")
    replay = Replay(env.spec, 20, sum(len(demo) + 1 for demo in demos))
    normalizer = Normalizer.fit(state_vectors(env, demos), env.action_low, env.action_high)
    replay_state = load_replay(replay, env, demos, normalizer)
    demo = demos[1]
    steps = jnp.arange(len(demo))
    batch = replay.gather(replay_state, jnp.full(len(demo), len(demos[0]) + 1), steps + 1, 1, Horizon(discount=0.9))
    assert_array_equal(batch.action[:, 0], demo.action)
    assert batch.reward.tolist() == [0] * (len(demo) - 1) + [1]
    assert_allclose(batch.discount, [0.9] * (len(demo) - 1) + [0])

    state = env.reset([demo.seed] * 2)
    for step, action in enumerate(demo.action[:70]):
        if step in (0, 40, 69):
            live = jax.tree.map(lambda rows: rows[0], normalizer.standardise(env.observe(state)))
            assert_allclose(batch.observation.state[step], live.state, atol=0.02)
            assert (batch.observation.rgb[step] != live.rgb).mean() < 0.002
            assert step == 0 or (batch.next_observation.rgb[step] != live.rgb).mean() > 0.02
        state = env.step(state, np.stack([action] * 2))


def test_demonstrations_come_from_the_cache_the_second_time(monkeypatch):
    env, demos = two_demos("reach_target_single")
    monkeypatch.setattr(store, "demonstrate", None)
    assert_array_equal(store.scripted_demos(env, 1)[0].action, demos[0].action)


def test_worker_processes_make_the_episodes_that_this_process_does(monkeypatch):
    env = mjxbigym.make("reach_target_single", workers.BATCH, "native", "builtin")

    def made(cores):
        monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
        return {episode.seed: episode.qpos for episode in workers.demonstrate(env, range(1, 7))}

    here = made(1)
    monkeypatch.setattr(workers, "play", None)  # which only this process would notice
    assert sorted(here) == [1, 2, 3, 4, 5, 6]
    jax.tree.map(assert_array_equal, made(2), here)


def test_a_task_that_cannot_be_pickled_is_demonstrated_in_this_process(monkeypatch):
    task = mjxbigym.TASKS["reach_target_single"]
    lock = threading.Lock()
    task = dataclasses.replace(task, layout=lambda rng, layout=task.layout: lock and layout(rng), time_limit=2)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    episodes = workers.demonstrate(mjxbigym.make(task, workers.BATCH, "native", "builtin"), range(5))
    assert sorted(episode.seed for episode in episodes) == [0, 1, 2, 3, 4]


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
def test_while_idle_nothing_moves_and_nothing_succeeds(task):
    """For ten seconds, with the robot in its place."""
    env = mjxbigym.make(task, 10, "native", "builtin")
    env.task = dataclasses.replace(env.task, time_limit=500)
    for episode in play(env, IdlePolicy(env), range(620000, 620010)):
        assert episode.outcome == Outcome.TIMEOUT
        start, end = env.restore(
            episode.qpos[[0, -1]], episode.qvel[:2], [episode.mocap_pos] * 2, episode.lit[:2]
        ).physics.xpos
        assert_allclose(*(places[env.model.body_rootid != 1] for places in (start, end)), atol=5e-3)


def test_a_missed_grasp_is_tried_again_from_the_same_posture_until_the_object_rises():
    model = mjxbigym.make("flip_cup", wbc="builtin").model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    operator = Operator(model, arms_model(), 21, seed=1)
    postures = []

    def attempt():
        postures.append(operator.arms.angles("left"))
        operator.grip["left"] = 1
        yield from move_hand(operator, "left", operator.point("pelvis", (0.3, 0, 0.3)), pointing(roll=2))
        data.body("mug").xpos[2] += 0.01 if len(postures) < 3 else 0.05  # it is only jostled at first

    operator.look(data.qpos, data.xpos, data.xmat.reshape(-1, 3, 3))
    for _ in itertools.islice(until_lifted(operator, "left", "mug", attempt), 2000):
        operator.move_controls()
    assert len(postures) == 3
    assert np.ptp(postures, axis=0).max() < 1e-9
    assert abs(operator.arms.angles("left") - postures[0]).max() > 1
