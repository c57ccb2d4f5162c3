"""Replay against a plain Python list."""

import itertools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import spec_of

from mjxbigym.training.replay import Replay
from mjxbigym.types import Horizon, Observation, Transition


@dataclass
class Listed:
    """Observations are numbers, and the action that leads to observation n is -n."""

    observations: list = field(default_factory=list)
    ending: str = ""


def observation(numbers):
    numbers = np.array(numbers)
    return Observation(
        np.broadcast_to(np.uint8(numbers % 251)[:, None, None, None, None], (len(numbers), 3, 84, 84, 3)),
        np.float32(numbers[:, None]),
    )


def with_recorded(replay, demos):
    numbers = [n for demo in demos for n in demo.observations]
    state = replay.write_observations(replay.init(), np.arange(len(numbers)), observation(numbers))
    endings = np.array([demo.ending for demo in demos])
    taken = [-np.float32(demo.observations[1:])[:, None] for demo in demos]
    return replay.close_recorded(state, taken, np.float32(endings == "success"), endings != "timeout")


def fill(seed, lane_rows):
    """Random episodes in three lanes that step at random. Returns those that the lanes still hold, ended or not."""
    rng = np.random.default_rng(seed)
    count = itertools.count(1)
    recorded = (2, "success"), (7, "success"), (5, "failure"), (6, "timeout")
    demos = [Listed([next(count) for _ in range(rows)], ending) for rows, ending in recorded]
    replay = Replay(spec_of(1), 1, recorded_rows=20, lanes=3, lane_rows=lane_rows)
    begin, add = jax.jit(replay.begin), jax.jit(replay.add)
    state = with_recorded(replay, demos)
    lanes = [[], [], []]
    ended = np.ones(3, bool)
    for _ in range(40):
        first = [next(count) for _ in lanes]
        for lane in np.flatnonzero(ended):
            lanes[lane].append(Listed([first[lane]]))
        state = begin(state, observation(first), ended)

        numbers = [next(count) for _ in lanes]
        active = rng.random(3) < 0.8
        endings = rng.choice(["", "success", "failure", "timeout"], 3, p=[0.7, 0.1, 0.1, 0.1])
        endings[[len(lane[-1].observations) == 9 for lane in lanes]] = "timeout"
        for lane in np.flatnonzero(active):
            lanes[lane][-1].observations.append(numbers[lane])
            lanes[lane][-1].ending = endings[lane]
        flags = np.float32(endings == "success"), np.isin(endings, ["success", "failure"]), endings == "timeout"
        state = add(state, Transition(-np.float32(numbers)[:, None], observation(numbers), *flags), active)
        ended = active & (endings != "")
    for lane in lanes:
        while sum(len(episode.observations) for episode in lane) > lane_rows:
            lane.pop(0)
    return replay, state, demos + [episode for lane in lanes for episode in lane]


@pytest.mark.parametrize("lane_rows", [11, 90], ids=["wrapping", "roomy"])
@pytest.mark.parametrize(("seed", "backup"), [(0, 1), (1, 1), (2, 3), (3, 4)])
def test_samples_are_exactly_the_transitions_of_a_list(seed, backup, lane_rows):
    replay, state, episodes = fill(seed, lane_rows)
    expected = {}
    for episode in episodes:
        rows = episode.observations
        last = len(episode.observations) - 1
        # An episode in progress offers the steps that are followed by a whole plan of four.
        for i in range(1, 1 + {"timeout": max(last - backup + 1, 1), "": last - 3}.get(episode.ending, last)):
            end = min(i + backup - 1, last)
            expected[-rows[i]] = (
                [rows[max(j, 0)] for j in range(i - 3, i)],
                [rows[max(j, 0)] for j in range(end - 2, end + 1)],
                [-rows[min(j, last)] for j in range(i, i + 4)],
                0.25 ** (end - i) if end == last and episode.ending == "success" else 0.0,
                0.0 if end == last and episode.ending in ("success", "failure") else 0.5 ** (end - i + 1),
                episode.ending == "success",
            )
    horizon = Horizon(planned=4, backup=backup, discount=0.5, reward_discount=0.25)
    sampled = np.unique(np.stack(replay.sample(state, jax.random.key(seed), 20_000, 0, horizon)), axis=1)
    batch = jax.device_get(replay.gather(state, *jnp.asarray(sampled), 3, horizon))
    fields = (
        batch.observation.state,
        batch.next_observation.state,
        batch.action[..., 0],
        batch.reward,
        batch.discount,
        batch.demo,
    )
    assert {row[2][0]: row for row in zip(*(f.tolist() for f in fields), strict=True)} == expected
    for obs in (batch.observation, batch.next_observation):
        assert_array_equal(obs.rgb[:, 2, 5, 7], np.repeat(obs.state % 251, 3, axis=1))


def test_episodes_are_sampled_uniformly_and_the_demo_half_holds_only_successes():
    replay, state, episodes = fill(0, 90)
    episodes = [episode for episode in episodes if len(episode.observations) > 1]
    first_rows, _ = replay.sample(state, jax.random.key(0), 40_000, 40_000, Horizon())
    numbers = np.array(state.frames.state[first_rows, 0]).reshape(2, -1)
    for half, pool in zip(numbers, (episodes, [e for e in episodes if e.ending == "success"]), strict=True):
        found, counts = np.unique(half, return_counts=True)
        assert found.tolist() == sorted(episode.observations[0] for episode in pool)
        assert_allclose(counts, 40_000 / len(pool), rtol=0.15)


@pytest.mark.parametrize("backup", [1, 3])
def test_samples_match_the_reference(golden_folder, backup):
    golden = np.load(golden_folder / "cqn_as.npz")
    replay = Replay(spec_of(1), 2, recorded_rows=0, lanes=1, lane_rows=8)
    on = np.ones(1, bool)
    state = replay.init()
    state = replay.begin(state, observation([0]), on)
    for row in range(1, 8):
        action, reward, flag = (
            golden[f"replay/episode_{name}"][row, None] for name in ("action", "reward", "discount")
        )
        state = replay.add(state, Transition(action, observation([row]), reward, flag == 0, ~on), on)
    steps = jnp.arange(1, 9 - backup)
    horizon = Horizon(4, backup=backup, discount=0.99, reward_discount=0.99)
    batch = replay.gather(state, 0 * steps, steps, 4, horizon)
    assert_array_equal(batch.observation.state, golden[f"replay/n{backup}/frames"])
    assert_array_equal(batch.next_observation.state, golden[f"replay/n{backup}/next_frames"])
    for name in ("action", "reward", "discount"):
        assert_allclose(getattr(batch, name), golden[f"replay/n{backup}/{name}"], atol=1e-6)


@pytest.mark.parametrize(("lanes", "offered"), [(1, []), (2, [1, 2, 3])])
def test_an_episode_in_progress_is_sampled_only_with_several_lanes_and_only_in_whole_windows(lanes, offered):
    replay = Replay(spec_of(1), 1, recorded_rows=2, lanes=lanes, lane_rows=10)
    first = np.arange(lanes) == 0
    state = replay.begin(with_recorded(replay, [Listed([1, 2], "success")]), observation([3] * lanes), first)
    for number in range(4, 10):
        step = Transition(np.zeros((lanes, 1)), observation([number] * lanes), np.zeros(lanes), *[first & False] * 2)
        state = replay.add(state, step, first)
    first_rows, steps = replay.sample(state, jax.random.key(0), 500, 500, Horizon(planned=4))
    assert np.unique(steps[first_rows == 2]).tolist() == offered
    assert not first_rows[500:].any()
