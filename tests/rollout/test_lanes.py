"""Checkpoints side by side on the collector, against one episode at a time in a plain loop."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from servers import STANDING
from simple_agents import Counting, counting

import mjxbigym
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.collector import Collector
from mjxbigym.rollout.lanes import Assignment, Lanes
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.tasks.goals import of_poses
from mjxbigym.types import Horizon, Normalizer, Weights

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("lanes")]

SEEDS = range(620000, 620006)
# An episode fails once the left hand is high enough above the sphere, which the seed places.
TASK = dataclasses.replace(
    mjxbigym.TASKS["reach_target_single"],
    time_limit=40,
    failure=of_poses(lambda hand, sphere: hand[0][2] > sphere[0][2] + 0.2, "left_wrist_yaw_link", "red/sphere"),
)


@dataclasses.dataclass
class Lifting(Counting):
    """Raises its left arm by its weight, with a tremor from its seed and from both of its stacked frames."""

    @property
    def horizon(self):
        return Horizon(planned=4, executed=3, ensemble_gain=0.1)

    def plan(self, params, observation, keys):
        seen = observation.rgb.astype(int).sum((1, 2, 3, 4)) / 1e6 + observation.state[:, 0] - observation.state[:, 50]
        tremor = jax.vmap(lambda key: jax.random.uniform(key, (4,)))(keys) / 10 + seen[:, None] / 10
        return jnp.zeros((len(keys), 4, 20)).at[..., 4].set(tremor - params)


def weights_of(lift):
    return Weights(np.float32(lift), Normalizer(np.zeros(50), np.ones(50), STANDING - 1, STANDING + 1))


@pytest.fixture(scope="module")
def config(train_config):
    return dataclasses.replace(counting(train_config, Lifting), frame_stack=2)


def make(size, task=TASK, engine="native"):
    return mjxbigym.make(task, size, engine, "builtin", cameras="head", image_size=12)


def play(env, config, turns, devices=1):
    lanes = Lanes(env, LearnedPolicy(env, Actor(config, env.spec, 20)), Devices(devices))
    played = list(lanes.play([Assignment(functools.partial(weights_of, lift), seeds) for lift, seeds in turns]))
    assert sorted((number, episode.seed) for number, episode in played) == [
        (number, seed) for number, (_, seeds) in enumerate(turns) for seed in seeds
    ]
    return {(number, episode.seed): episode for number, episode in played}


TURNS = [(0.6, SEEDS), (1.0, SEEDS[1:]), (0.8, SEEDS[:2])]


@pytest.fixture(scope="module")
def expected(config):
    """It looks at every step, and asks the actor at every step."""
    env = make(1)
    paths = {}
    actor = Actor(config, env.spec, 20)
    act = jax.jit(actor.act)
    start = functools.cache(env.reset)
    for number, (lift, seeds) in enumerate(TURNS):
        for seed in seeds:
            states = [start(seed)]
            carry = actor.init(1)
            weights = weights_of(lift)
            while not states[-1].done[0]:
                carry, action = act(weights, carry, env.observe(states[-1]), np.uint32([seed]), states[-1].steps)
                states.append(env.step(states[-1], env.normalize_action(weights.normalizer.to_physical(action))))
            paths[number, seed] = np.concatenate([state.qpos for state in states]), states[-1].outcome[0]
    assert len({len(qpos) for qpos, _ in paths.values()}) > 4
    assert {int(outcome) for _, outcome in paths.values()} == {Outcome.TERMINATED, Outcome.TIMEOUT}
    return paths


def check(episodes, expected, tolerance=2e-3):
    for key, (qpos, outcome) in expected.items():
        assert episodes[key].outcome == outcome
        assert_allclose(episodes[key].qpos, qpos, atol=tolerance)


def test_any_batch_size_plays_the_same_bits_and_they_are_the_plain_loops_episodes(config, expected):
    """One slot, fewer slots than seeds, and a lane for each checkpoint."""
    alone, *others = (play(make(size), config, TURNS) for size in (1, 4, 20))
    check(alone, expected)
    for episodes in others:
        for key, episode in episodes.items():
            assert_array_equal(episode.qpos, alone[key].qpos)


def test_one_compiled_chunk_with_a_gpus_branches_plays_them_too(config, expected):
    env = make(12)
    env.engine.on_host = False  # its callbacks also work inside a compiled loop
    with tracing_for("gpu"):
        check(play(env, config, TURNS), expected)


def test_two_devices_play_them_too(config, expected):
    check(play(make(8), config, TURNS, devices=2), expected)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mjx_warp", "mjx_jax"])
def test_on_mjx_two_devices_play_the_episodes_that_one_does(config, engine):
    task = dataclasses.replace(TASK, time_limit=8)
    one, two = (play(make(4, task, engine), config, [(0.6, SEEDS[:2]), (1.0, SEEDS[:3])], count) for count in (1, 2))
    check(two, {key: (episode.qpos, episode.outcome) for key, episode in one.items()}, tolerance=1e-4)


def test_the_batch_shrinks_around_one_long_episode_and_each_seed_warms_up_once(config, monkeypatch):
    env = make(20, dataclasses.replace(TASK, time_limit=150, failure=None))
    shapes = []
    warmed = []
    chunk = Collector.chunk
    warm_up = env.warm_up
    monkeypatch.setattr(Collector, "chunk", lambda *given: (shapes.append(given[2].slots.seed.shape), chunk(*given))[1])
    monkeypatch.setattr(env, "warm_up", lambda seeds: (warmed.extend(seeds), warm_up(seeds))[1])
    episodes = play(env, config, [(np.nan, SEEDS), (0, SEEDS[:1]), (np.nan, SEEDS)])
    assert len(episodes[1, SEEDS[0]]) == 150
    assert shapes == [(3, 6)] + [(1, 4)] * 4
    assert warmed == list(SEEDS)
