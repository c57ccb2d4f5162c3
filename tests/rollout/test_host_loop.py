"""Playing seeds in a batch, with a policy on the host."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.policies.idle import IdlePolicy
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.host_loop import play
from mjxbigym.rollout.starts import warmed_up


@pytest.mark.long
def test_every_seed_is_played_once_from_the_same_start_at_any_batch_size():
    """Episodes end at different times, and the last batch is not full."""
    seeds = range(620000, 620009)
    by_size = {}
    for size in (1, 7, 100):
        env = mjxbigym.make("reach_target_single", size, "native", "builtin")
        by_size[size] = sorted(play(env, ScriptedPolicy(env), seeds), key=lambda episode: episode.seed)
        assert [episode.seed for episode in by_size[size]] == list(seeds)
    assert len({len(episode) for episode in by_size[1]}) > 3
    for alone, *batched in zip(*by_size.values(), strict=True):
        for episode in batched:
            assert_allclose(episode.qpos[0], alone.qpos[0], atol=1e-4)
            assert np.array_equal(episode.mocap_pos, alone.mocap_pos)
            assert episode.outcome == alone.outcome


@pytest.mark.parametrize("task", ["reach_target_multi_modal", "drawer_top_close"])
@pytest.mark.long
def test_idle_times_out(task):
    """It is checked over four seconds. `make test-slow` does every task."""
    env = mjxbigym.make(dataclasses.replace(mjxbigym.TASKS[task], time_limit=200), 2, "native", "builtin")
    assert [(episode.outcome, len(episode)) for episode in play(env, IdlePolicy(env), [1, 2])] == [
        (Outcome.TIMEOUT, 200)
    ] * 2


class Quitting(IdlePolicy):
    """Gives each episode up after as many steps as its seed, and notes how many slots it is asked about."""

    def __init__(self, env):
        super().__init__(env)
        self.seeds = np.zeros(env.num_envs)
        self.asked = []

    def begin(self, slot, seed):
        self.seeds[slot] = seed

    def act(self, state, slots):
        self.asked.append(len(slots))
        return np.where((state.steps == self.seeds)[slots, None], np.nan, super().act(state, slots))


def test_a_slot_is_refilled_as_soon_as_it_is_free_and_no_ended_episode_is_asked_about():
    env = mjxbigym.make("reach_target_single", 2, "native", "builtin")
    policy = Quitting(env)
    seeds = [9, 1, 2, 3, 4, 5]
    played = list(play(env, policy, seeds))
    assert [(episode.seed, len(episode), episode.outcome) for episode in played] == [
        (seed, seed, Outcome.RUNNING) for seed in (1, 2, 3, 9, 4, 5)
    ]
    assert policy.asked == [2] * 14 + [1] * 2


def test_a_task_with_one_layout_warms_up_once(monkeypatch):
    env = mjxbigym.make("dishwasher_close", 2, "native", "builtin")
    warmed = []
    warm_up = env.warm_up
    monkeypatch.setattr(env, "warm_up", lambda batch: (warmed.append(batch), warm_up(batch))[1])
    starts = dict(warmed_up(env, range(7)))
    assert warmed == [[0, 1]]
    assert_array_equal(starts[6].qpos, warm_up([6, 6]).qpos[0])


def test_equal_layouts_warm_up_once_to_the_state_that_each_would_reach():
    env = mjxbigym.make("reach_target_single", 2, "native", "builtin")
    twice, apart = env.reset([4, 4]), env.reset([5, 4])
    jax.tree.map(lambda a, b: assert_array_equal(a, b[np.array([1, 1])]), twice, apart)
