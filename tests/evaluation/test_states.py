"""The states that scoring keeps."""

import dataclasses

import numpy as np
import pytest
from made_up_results import played
from numpy.testing import assert_allclose, assert_array_equal

from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.evaluation.states import StatesFile
from mjxbigym.protocol import Outcome

ENTRY, _ = played("a", [1], episodes=1)


def episode(seed, steps=30, scale=0.01):
    rng = np.random.default_rng(seed)
    qpos = np.float32(rng.normal(0, scale, (steps + 1, 7)).cumsum(0))
    flags = rng.random((steps + 1, 3)) < 0.5
    mocap_pos = rng.random((seed % 2, 3), np.float32)
    return Episode(seed, Outcome.FELL, 1.0, 0, qpos, qpos, flags[:, : seed % 3], mocap_pos, qpos[1:], flags[1:])


@pytest.mark.parametrize(("steps", "scale"), [(0, 1), (1, 100), (500, 0.01), (50, 30)])
@pytest.mark.parametrize("seed", [0, 1, 2**32 - 2])
def test_an_episode_comes_back_whole_and_within_half_a_tick(tmp_path, seed, steps, scale):
    StatesFile(tmp_path, ENTRY, 5000).add(given := episode(seed, steps, scale))
    found = StatesFile(tmp_path, ENTRY, 5000).find(seed)
    assert (found.seed, found.outcome, found.reward, len(found)) == (seed, Outcome.FELL, 1, steps)
    assert_allclose(found.qpos, given.qpos, atol=2**-13, rtol=0)
    for name in ("lit", "terms", "mocap_pos"):
        assert_array_equal(getattr(found, name), getattr(given, name), strict=True)


def test_other_weights_or_another_policy_find_none_of_them(tmp_path):
    StatesFile(tmp_path, ENTRY, 5000).add(episode(1))
    for changes in ({"identity": "new"}, {"weights": {"5000": "new"}}, {"fingerprint": "new"}):
        assert StatesFile(tmp_path, dataclasses.replace(ENTRY, **changes), 5000).find(1) is None


def test_a_record_that_a_kill_cut_short_is_dropped_and_a_damaged_one_is_named(tmp_path):
    states = StatesFile(tmp_path, ENTRY, 5000)
    for seed in (1, 2):
        states.add(episode(seed))
    states.path.write_bytes(states.path.read_bytes()[:-40])
    again = StatesFile(tmp_path, ENTRY, 5000)
    assert again.find(2) is None
    for given in (episode(2), episode(1, steps=9)):
        again.add(given)
    assert [len(again.find(seed)) for seed in (1, 2)] == [9, 30]
    states.path.write_bytes(states.path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(UserError, match=r"is damaged\. Delete it"):
        again.find(1)
