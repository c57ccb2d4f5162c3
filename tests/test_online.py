"""The online loop, with an agent too simple to take any time."""

import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import Counting, OnlineCounting, counting

import mjxbigym
from mjxbigym.agents.actor import Actor
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.devices import Devices
from mjxbigym.errors import UserError
from mjxbigym.protocol import EVALUATION_SEEDS, Outcome
from mjxbigym.replay import Replay
from mjxbigym.training.learning import Learner
from mjxbigym.training.loading import load_replay
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.run import train
from mjxbigym.types import Horizon, Scaling

pytestmark = pytest.mark.xdist_group("online")


def make_loop(train_config, num_envs, lane_rows=40):
    env = mjxbigym.make("reach_target_single", num_envs, "native", "builtin")
    env.task = dataclasses.replace(env.task, time_limit=6)
    agent, replay = counting(train_config), Replay(50, 20, 2, num_envs, lane_rows)
    actor = Actor(agent, agent, Scaling(jnp.zeros(50), jnp.ones(50), env.action_low, env.action_high))
    stored = replay.close_recorded(replay.init(), [np.zeros((1, 20))], 1.0, True)
    return (
        env,
        actor,
        replay,
        OnlineLoop(env, Learner(actor, replay, Devices()), stored, seed=0),
    )


def row(tree, index):
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def test_successive_episodes_in_one_slot_start_differently(train_config):
    """E1."""
    *_, loop = make_loop(train_config, 1)
    targets, seeds = set(), set()
    for _ in range(3):
        targets.add(tuple(loop.state.env.physics.mocap_pos.ravel().tolist()))
        _, (finished,) = loop.advance(100)
        seeds.add(finished.seed)
    assert len(targets) == len(seeds) == 3
    assert min(seeds) >= EVALUATION_SEEDS.stop


@pytest.fixture(scope="module")
def story(train_config):
    """Three slots: a partial step, a NaN in the second slot, and then on to the first time-out."""
    env, actor, replay, loop = make_loop(train_config, 3, lane_rows=600)
    seen = {"partial": loop.advance(7), "steps": loop.state.env.steps.tolist()}
    physics = loop.state.env.physics
    loop.state = loop.state.replace(
        env=loop.state.env.replace(physics=physics.replace(qvel=physics.qvel.at[1, 21].set(np.nan)))
    )
    seen["error"] = loop.advance(30)
    seen["restarted"] = [row((loop.state.env, loop.state.actor, loop.state.observation), slot) for slot in range(3)]
    seen["seed"] = int(loop.state.actor.seed[1])
    seen["almost"] = loop.advance(3)
    before_the_end = jax.device_get(loop.state.env)
    seen["timeout"] = loop.advance(30)
    return env, actor, replay, loop, before_the_end, seen


def test_a_partial_step_spends_exactly_what_is_granted_with_one_update_each(story):
    """E4."""
    *_, loop, _, seen = story
    tally, finished = seen["partial"]
    assert (tally.interactions, tally.updates, finished, seen["steps"]) == (7, 7, [], [3, 2, 2])
    assert loop.state.agent["updates"] == 7 + 3 + 3 + 3


def test_a_nan_ends_its_episode_and_reaches_nothing(story):
    """S3."""
    *_, loop, _, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["error"][1]] == [(Outcome.PHYSICS_ERROR, 3)]
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves((loop.state.replay, loop.state.env, seen["timeout"][0]))
    )


def test_a_restarted_slot_equals_a_fresh_one_and_the_others_go_on(story):
    """E2."""
    env, actor, *_, seen = story
    fresh = env.reset([seen["seed"]] * 3)
    expected = row((fresh, actor.init(jnp.full(3, np.uint32(seen["seed"]))), env.observe(fresh)), 1)
    jax.tree.map(
        lambda a, b: assert_allclose(np.float64(a), np.float64(b), atol=1e-4), seen["restarted"][1][:2], expected[:2]
    )
    assert (seen["restarted"][1][2].rgb != expected[2].rgb).mean() < 1e-3
    assert [(int(state.steps), int(carry.steps)) for state, carry, _ in seen["restarted"]] == [(4, 4), (0, 0), (3, 3)]


def test_the_last_transition_holds_the_final_observation_and_only_a_timeout_bootstraps(story):
    """E3."""
    env, _, replay, loop, before_the_end, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["timeout"][1]] == [(Outcome.TIMEOUT, 6)]
    last = replay.gather(loop.state.replay, jnp.array([2, 602]), jnp.array([6, 3]), 1, Horizon(discount=0.5))
    assert_array_equal(last.discount, [0.5, 0])
    final = env.observe(env.step(before_the_end, np.tile(last.action[0], (3, 1))))
    assert_allclose(last.next_observation.state[0], final.state[0], atol=1e-4)
    assert (last.next_observation.rgb[0] != final.rgb[0]).mean() < 1e-3
    assert (last.next_observation.rgb[0] != loop.state.observation.rgb[0]).mean() > 0.01


def test_a_chunk_does_not_copy_the_replay(story):
    _, _, replay, loop, *_ = story
    state = loop.state
    step = state.actor, jnp.zeros((3, 20)), state.env, state.observation
    memory = loop._absorb.lower(state, loop._no_updates, 1, *step).compile().memory_analysis()
    assert memory.temp_size_in_bytes < replay.bytes / 4


def test_kept_episodes_give_back_the_transitions_that_the_run_stored(story):
    """Failures, time-outs and those in progress, with their pictures drawn again."""
    env, actor, replay, loop, _, seen = story
    episodes = [*seen["error"][1], *seen["timeout"][1], *loop.unfinished()]
    assert [episode.outcome for episode in episodes] == [Outcome.PHYSICS_ERROR, Outcome.TIMEOUT, *[Outcome.RUNNING] * 2]
    assert sum(map(len, episodes)) == 7 + 3 + 3 + 3

    again = Replay(50, 20, sum(len(episode) + 1 for episode in episodes))
    loaded, first_row = load_replay(again, env, episodes, actor.scaling), 0
    for episode, online_row in zip(episodes, (602, 2), strict=False):
        steps = jnp.arange(len(episode)) + 1
        kept = again.gather(loaded, jnp.full_like(steps, first_row), steps, 1, Horizon(discount=0.5))
        live = replay.gather(loop.state.replay, jnp.full_like(steps, online_row), steps, 1, Horizon(discount=0.5))
        for name in ("action", "reward", "discount", "demo"):
            assert_array_equal(getattr(kept, name), getattr(live, name))
        for name in ("observation", "next_observation"):
            assert_allclose(getattr(kept, name).state, getattr(live, name).state, atol=1e-6)
            assert (getattr(kept, name).rgb != getattr(live, name).rgb).mean() < 1e-3
        first_row += len(episode) + 1


@pytest.mark.parametrize("schema", [OnlineCounting, Counting], ids=["online", "offline"])
def test_a_non_finite_loss_stops_the_run_and_keeps_the_good_checkpoints(train_config, tmp_path, schema):
    """S3."""
    overrides = ["wbc=builtin", "demos.count=1", "budget.interactions=40", "budget.updates=40", f"out={tmp_path}"]
    config = dataclasses.replace(
        train_config(*overrides, task="reach_target_single"), agent=counting(train_config, schema, diverges_after=5)
    )
    with pytest.raises(UserError, match=f"diverged within 6 {schema.budget_unit}.*last good checkpoint, 4,"):
        train(config)
    (record,) = tmp_path.rglob("run.json")
    assert json.loads(record.read_text())["status"] == "failed"
    with Checkpoints(record.parent) as checkpoints:
        assert checkpoints.steps() == [2, 4]
        assert checkpoints.load(4)[0]["updates"] == 4
    shutil.rmtree(record.parent / "resume")
    with pytest.raises(UserError, match="nothing to resume from"):
        train(config)
