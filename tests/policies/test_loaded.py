"""`mjxbigym.load_policy`, against the collector that scoring uses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.errors import UserError
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.rollout.lanes import Assignment, Lanes
from mjxbigym.runs.checkpoints import load_weights

pytestmark = pytest.mark.long


def test_in_gymnasium_it_takes_the_actions_that_scoring_does(trained, short_episodes):
    policy = mjxbigym.load_policy(trained, checkpoint=27)
    gym = mjxbigym.make_gym(policy.task, frame_stack=2, **policy.settings)
    env = gym.batched
    lanes = Lanes(env, LearnedPolicy(env, policy.actor), env.devices)
    ((_, scored),) = lanes.play([Assignment(lambda: load_weights(trained, 27), [7])])
    for _ in range(2):
        first = obs = gym.reset(seed=7)[0]
        policy.reset(seed=7)
        for expected in scored.action:
            assert_array_equal(action := policy(obs), expected)
            obs, *_ = gym.step(action)

    both = {key: np.stack([first[key]] * 2) for key in first}
    with pytest.raises(UserError, match="playing 1 episodes, not 2"):
        policy(both)
    policy.reset(seed=7)
    policy({key: np.stack([obs[key]] * 2) for key in obs})
    policy.reset(mask=[True, False], seed=7)
    again, going_on = policy(both)
    assert_allclose(again, scored.action[0], atol=1e-6)
    assert abs(going_on - again).max() > 1e-3

    for wrong, message in (({"rgb": obs["rgb"][:2]}, "takes rgb of shape"), ({"rgb": obs["rgb"] / 255}, "as uint8")):
        with pytest.raises(UserError, match=message):
            policy(obs | wrong)


def test_score_plays_it_with_its_runs_settings(trained, short_episodes):
    policy = mjxbigym.load_policy(trained.parents[3])
    result = mjxbigym.score(policy, policy.task, episodes=1)
    assert policy.checkpoint == 39
    assert result.entries[0].conditions["wbc"] == "builtin"
    assert result.rows["length"].to_pylist() == [8]
