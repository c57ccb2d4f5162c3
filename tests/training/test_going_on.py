"""Going on from a run: with a larger budget, or from its weights. Also training with no demonstrations."""

import shutil

import jax
import numpy as np
import pytest
from commands import EASY, OWN_AGENTS, only_run, rows_of, story, weights_of

import mjxbigym
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.checkpoints import load_weights
from mjxbigym.runs.record import RunRecord, find_runs
from mjxbigym.training.origin import find_origin
from mjxbigym.training.rollouts import find_rollouts
from mjxbigym.types import ObservationSpec

pytestmark = pytest.mark.long

ABSORBING = ["train", *OWN_AGENTS, "agent=absorbing", *EASY, "cameras=head", "image_size=8"]
COUNTING = ["train", *OWN_AGENTS, "agent=counting", *EASY, "cameras=head", "image_size=8"]


def newest(folder):
    return max(find_runs(folder).items(), key=lambda run: (run[0] / "run.json").stat().st_mtime_ns)


@pytest.mark.parametrize(
    ("settings", "budgets"),
    [
        (["num_envs=2", "agent.replay_capacity=1000"], (80, 240)),  # its lanes and its recording grow
        pytest.param([], (203, 260), marks=pytest.mark.slow),  # they have wrapped round
    ],
)
def test_a_larger_budget_goes_on_from_a_finished_run_and_ends_as_an_unbroken_one(run, tmp_path, settings, budgets):
    """The agent's weights are a hash of every batch, so replay must be the same to the bit."""
    short, long = (f"budget.interactions={budget}" for budget in budgets)
    assert run(*ABSORBING, *settings, short, "label=mine") == ""
    before = story(first := only_run(tmp_path / "runs"))
    assert run(*ABSORBING, *settings, long) == run(*ABSORBING, *settings, long, "out=unbroken") == ""
    folder, record = newest(tmp_path / "runs")
    continued, unbroken = story(folder), story(only_run(tmp_path / "unbroken"))
    assert [visit["interactions"] for visit in record.resumed] == [budgets[0]]
    assert record.config["label"] == "mine"
    assert story(first) == before
    assert continued.pop("weights") == before["weights"] | {
        n: w for n, w in unbroken.pop("weights").items() if n > budgets[0]
    }
    assert continued == unbroken
    env = mjxbigym.make(EASY[0].removeprefix("task="), wbc="builtin", cameras="none")
    assert [rollouts.source.id for rollouts in find_rollouts(tmp_path / "runs", env)] == [record.id]


def test_it_is_not_continued_across_a_change_and_other_checkpoints_get_their_own_column(desk, said):
    desk.train()
    desk.train("budget.updates=40")
    assert "Continuing from 7 updates" in said()
    desk.train("budget.updates=42", "keep_resume=false", "label=ours")
    desk.train("budget.updates=60")
    told = said()
    assert "has not kept all that is needed" in told and "Continuing from 40" in told
    desk.evaluate()
    assert [marks for marks, _, _ in desk.cells()] == ["", "", "", "continued, so on other checkpoints"]
    desk.train("budget.updates=42", "label=renamed")
    assert "renamed" in desk.evaluate()
    desk.edit("pace.py", "1.0", "2.0")
    desk.train("budget.updates=70")
    told = said()
    assert "is not continued: the agent's code has changed" in told and "Continuing" not in told


def test_offline_to_online_starts_from_the_weights_and_carries_their_cost(run, tmp_path, said):
    def updates_in(folder):
        return int(load_weights(folder).params["updates"])

    assert run(*ABSORBING, "offline=true", "budget.updates=6", "out=offline") == ""
    source = only_run(tmp_path / "offline")
    assert RunRecord.read(source).interactions == 0
    online = [*ABSORBING, "budget.interactions=5"]
    assert run(*online, "init_from=offline") == ""
    second = only_run(tmp_path / "runs")
    assert updates_in(second) == 11
    assert run(*online, f"init_from={second}/checkpoints/2", "out=third") == ""
    assert updates_in(only_run(tmp_path / "third")) == 13
    printed = run("evaluate", EASY[0], "runs=third", "episodes=1", "video=false")
    assert "5 interactions, after 8 updates + 2 interactions" in printed
    assert [rows_of(tmp_path / "scores" / "results.jsonl")[0][unit] for unit in ("interactions", "updates")] == [7, 13]

    shutil.move(source, tmp_path / "moved")
    said()
    assert run(*online, "init_from=moved") == "" and "already finished" in said()
    assert run(*ABSORBING, "offline=true", "budget.updates=6", "out=offline") == ""
    assert "the run that it starts from has changed" in run(*online, "init_from=offline")
    assert "params.hash is () there and absent here" in run(*COUNTING, "init_from=offline")


def test_a_checkpoint_gives_its_policy_to_the_network_and_to_its_target(trained, train_config):
    origin = find_origin(trained / "checkpoints" / "27", "any", 1)
    config = train_config(**origin.record.config["agent"]).agent
    actor = Actor(config, ObservationSpec(50, 3, (84, 84)), 20)
    shapes = jax.eval_shape(actor.agent.init, actor.init(1).stack, jax.random.key(0))
    state = origin.agent_state(actor, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))
    policy = load_weights(trained, 27).params
    assert jax.tree.all(jax.tree.map(np.array_equal, (state.params, state.target_critic), (policy, policy["critic"])))
    assert not any(leaf.any() for leaf in jax.tree.leaves(state.optimizer))


def test_with_no_demonstrations_updates_begin_once_an_episode_has_ended(run, tmp_path):
    assert run(*ABSORBING, "demos.count=0", "budget.interactions=120", "seed=3") == ""
    record = RunRecord.read(folder := only_run(tmp_path / "runs"))
    lines = rows_of(folder / "metrics.jsonl")
    first, second = (line for line in lines if line["kind"] == "episode")
    assert (first["success"], second["success"]) == (0, 1)
    assert (record.updates, record.demo_seeds) == (120 - first["length"], [])
    failures = [line["failures"] for line in lines if line["kind"] == "update"]
    assert failures[0] == 1 and failures[-1] <= 4 / 6  # the last two samples are of successes, once there is one
    assert "demos.count=0 (protocol: 60)" in record.departures

    assert "has nothing to learn from" in run(*COUNTING, "demos.count=0")
    assert run(*COUNTING, "demos.count=0", "rollouts=runs", "out=offline") == ""
    assert len(weights_of(only_run(tmp_path / "offline"))) == 7
