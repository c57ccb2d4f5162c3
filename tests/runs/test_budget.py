import numpy as np
import pytest

from mjxbigym.errors import UserError
from mjxbigym.runs.budget import Budget


def spend(limit, num_envs, rng):
    """As the online loop does: chunks of any length, cut short at random by the end of an episode."""
    budget = Budget(limit, "interactions")
    checkpoints = []
    steps = 0
    while not budget.exhausted:
        granted = budget.grant(int(rng.integers(1, 400)) * num_envs)
        taken = min(granted, int(rng.integers(1, 800)) * num_envs)
        budget = budget.charge(taken, taken)
        steps = steps + -(-taken // num_envs)
        if budget.at_checkpoint:
            checkpoints.append(budget.interactions)
    assert steps == budget.steps_per_env(num_envs)
    return budget, checkpoints


@pytest.mark.parametrize("num_envs", [1, 3, 7, 64, 100, 4096, 101_000])
def test_the_papers_budget_and_checkpoints_do_not_depend_on_the_batch(num_envs):
    budget, checkpoints = spend(101_000, num_envs, np.random.default_rng(num_envs))
    assert budget.interactions == 101_000
    assert budget.updates == 101_000
    assert checkpoints == list(range(5000, 100_001, 5000))


def test_any_budget_is_spent_exactly_and_leaves_five_checkpoints():
    rng = np.random.default_rng(0)
    for limit in [*range(5, 130), *rng.integers(130, 300_000, 60).tolist()]:
        budget, checkpoints = spend(limit, int(rng.integers(1, 50)), rng)
        assert budget.interactions == limit
        assert len(checkpoints) >= 5
        assert checkpoints == spend(limit, 1, rng)[1]


def test_an_offline_run_is_charged_in_updates_and_keeps_the_interactions_of_its_rollouts():
    budget = Budget(101_000, "updates", interactions=303_000)
    checkpoints = []
    rng = np.random.default_rng(0)
    while not budget.exhausted:
        budget = budget.charge(0, budget.grant(int(rng.integers(1, 7000))))
        checkpoints += [budget.spent] * budget.at_checkpoint
    assert budget.interactions == 303_000
    assert budget.updates == 101_000
    assert checkpoints == list(range(5000, 100_001, 5000))
    with pytest.raises(RuntimeError, match="1 updates were taken, but only 0 granted"):
        budget.charge(0, 1)


def test_taking_more_than_was_granted_is_an_error():
    with pytest.raises(RuntimeError, match="only 5000 granted"):
        Budget(101_000, "interactions").charge(5001, 0)


def test_a_budget_too_small_for_five_checkpoints_is_refused():
    with pytest.raises(UserError, match="at least 5"):
        Budget(4, "updates")
