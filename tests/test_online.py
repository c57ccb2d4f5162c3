"""The online loop, with an agent too simple to take any time."""

import dataclasses
import itertools
import json
import queue
import shutil
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mjxbigym.training.online_step import OnlineStep
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import Counting, OnlineCounting, Summing, counting

import mjxbigym
from mjxbigym.agents.microbatches import accumulate_gradients
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import EVALUATION_SEEDS, Outcome
from mjxbigym.rollout.starts import training_starts
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training import memory
from mjxbigym.training.learner import Learner
from mjxbigym.training.loading import load_replay
from mjxbigym.training.online import HostChunk, OnlineLoop
from mjxbigym.training.replay import Replay
from mjxbigym.training.run import train
from mjxbigym.types import Horizon, Normalizer

pytestmark = pytest.mark.xdist_group("online")


def make_loop(train_config, num_envs, lane_rows=40, schema=OnlineCounting, on_host=True):
    env = mjxbigym.make("reach_target_single", num_envs, "native", "builtin")
    env.task = dataclasses.replace(env.task, time_limit=6)
    env.engine.on_host = on_host  # its callbacks also work inside a compiled loop
    agent, replay = counting(train_config, schema), Replay(50, 20, 2, num_envs, lane_rows)
    actor = Actor(agent, agent, Normalizer(jnp.zeros(50), jnp.ones(50), env.action_low, env.action_high))
    replay_state = replay.close_recorded(replay.init(), [np.zeros((1, 20))], 1.0, True)
    return (
        env,
        actor,
        replay,
        OnlineLoop(env, Learner(actor, replay, Devices()), replay_state, seed=0),
    )


def row(tree, index):
    return jax.tree.map(lambda leaf: np.array(leaf[index]), tree)


def test_successive_episodes_in_one_slot_start_differently(train_config):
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
    *_, loop, _, seen = story
    tally, finished = seen["partial"]
    assert (tally.interactions, tally.updates, finished, seen["steps"]) == (7, 7, [], [3, 2, 2])
    assert loop.state.agent["updates"] == 7 + 3 + 3 + 3


def test_a_nan_ends_its_episode_and_reaches_nothing(story):
    *_, loop, _, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["error"][1]] == [(Outcome.PHYSICS_ERROR, 3)]
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves((loop.state.replay, loop.state.env, seen["timeout"][0]))
    )


def test_a_restarted_slot_equals_a_fresh_one_and_the_others_go_on(story):
    env, actor, *_, seen = story
    fresh = env.reset([seen["seed"]] * 3)
    expected = row((fresh, actor.init(jnp.full(3, np.uint32(seen["seed"]))), env.observe(fresh)), 1)
    jax.tree.map(
        lambda a, b: assert_allclose(np.float64(a), np.float64(b), atol=1e-4), seen["restarted"][1][:2], expected[:2]
    )
    assert (seen["restarted"][1][2].rgb != expected[2].rgb).mean() < 1e-3
    assert [(int(state.steps), int(carry.steps)) for state, carry, _ in seen["restarted"]] == [(4, 4), (0, 0), (3, 3)]


def test_the_last_transition_holds_the_final_observation_and_only_a_timeout_bootstraps(story):
    env, _, replay, loop, before_the_end, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["timeout"][1]] == [(Outcome.TIMEOUT, 6)]
    last = replay.gather(loop.state.replay, jnp.array([2, 602]), jnp.array([6, 3]), 1, Horizon(discount=0.5))
    assert_array_equal(last.discount, [0.5, 0])
    final = env.observe(env.step(before_the_end, np.tile(last.action[0], (3, 1))))
    assert_allclose(last.next_observation.state[0], final.state[0], atol=1e-4)
    assert (last.next_observation.rgb[0] != final.rgb[0]).mean() < 1e-3
    assert (last.next_observation.rgb[0] != loop.state.observation.rgb[0]).mean() > 0.01


def test_no_step_copies_the_replay(story):
    env, actor, replay, loop, *_ = story
    step, state, tally = OnlineStep(env, Learner(actor, replay, Devices())), loop.state, loop._no_updates
    taken = state.actor, jnp.zeros((3, 20)), state.env, state.observation
    for function, arguments in ((step.store, taken), (step.chunk, [1])):
        compiled = jax.jit(function, donate_argnums=0).lower(state, tally, *arguments).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < replay.bytes / 4, function.__name__


def test_the_compiled_loop_equals_the_hosts_through_several_episode_ends(train_config):
    """The agent's weights are a sum of all that it was given, and steer its actions. The lanes wrap round."""
    ends = []
    for on_host in (True, False):
        *_, loop = make_loop(train_config, 4, lane_rows=16, schema=Summing, on_host=on_host)
        chunks = [loop.advance(granted) for granted in (7, 30, 30, 2, 30, 30, 30, 30, 5)]
        assert isinstance(loop._chunk, HostChunk) == on_host
        episodes = [(episode.seed, episode.qpos) for _, ended in chunks for episode in ended]
        state = loop.state.replace(key=jax.random.key_data(loop.state.key))
        ends.append((state, [tally for tally, _ in chunks], episodes))
    assert len(episodes) > 2 * 4  # more than two for each slot
    for (path, host), compiled in zip(jax.tree.leaves_with_path(ends[0]), jax.tree.leaves(ends[1]), strict=True):
        name, dtype = jax.tree_util.keystr(path), np.asarray(host).dtype
        if dtype == np.uint8:  # images
            assert (host != compiled).mean() < 1e-3, name
        elif dtype == np.float32:  # one program is not rounded as several are
            assert abs(host - compiled).max(initial=0) <= 1e-3 * abs(host).max(initial=0), name
        else:
            assert_array_equal(host, compiled, name)


def test_the_hosts_physics_runs_beside_the_update(train_config, monkeypatch):
    """Each waits for the other to have begun, which fails if either comes first."""
    env, *_, loop = make_loop(train_config, 1)
    both = threading.Barrier(2, timeout=20)

    def meeting(function):
        return lambda *arguments: (both.wait(), function(*arguments))[1]

    monkeypatch.setattr(env, "drive", meeting(env.drive))
    monkeypatch.setattr(loop._chunk, "_update", meeting(loop._chunk._update))
    assert loop.advance(3)[0].interactions == 3


def test_starts_are_warmed_up_ahead_of_need_and_go_on_from_any_point(monkeypatch):
    env, threads = mjxbigym.make("reach_target_single", 1, "native", "builtin"), queue.Queue()
    warm_up = env.warm_up
    monkeypatch.setattr(env, "warm_up", lambda seeds: (threads.put(threading.current_thread()), warm_up(seeds))[1])
    starts = training_starts(env, seed=3, skipped=0)
    seeds = [seed for seed, _ in itertools.islice(starts, 4)]
    assert seeds == list(np.random.default_rng(3).integers(EVALUATION_SEEDS.stop, 2**32, 4))
    assert threads.get() is threading.current_thread()
    assert threads.get(timeout=20) is not threading.current_thread()
    sixth = [next(starts), next(starts)][1]
    jax.tree.map(assert_array_equal, next(training_starts(env, seed=3, skipped=5)), sixth)


@pytest.mark.parametrize(("free", "microbatch"), [(10**9, 64), (12_000_000, 16)])
def test_a_gpu_takes_the_whole_batch_unless_its_memory_is_short(monkeypatch, free, microbatch):
    """Each sample needs half a megabyte."""
    monkeypatch.setattr(memory, "free_bytes", lambda: free)

    def of_microbatch(rows):
        wide = jax.lax.optimization_barrier(jnp.sort(rows[:, None] + jnp.arange(2**17)))
        return jnp.array([len(rows) ** 2, wide[:, 0].sum()])

    update = memory.WithinMemory(lambda total, rows: total + accumulate_gradients(of_microbatch, rows, None), 64)
    with tracing_for("gpu"):
        squares, total = update(jnp.zeros(2), jnp.arange(64.0))
    assert squares == 64 * microbatch
    assert total == sum(range(64))


def test_kept_episodes_give_back_the_transitions_that_the_run_stored(story):
    """Failures, time-outs and those in progress, with their images drawn again."""
    env, actor, replay, loop, _, seen = story
    episodes = [*seen["error"][1], *seen["timeout"][1], *loop.unfinished()]
    assert [episode.outcome for episode in episodes] == [Outcome.PHYSICS_ERROR, Outcome.TIMEOUT, *[Outcome.RUNNING] * 2]
    assert sum(map(len, episodes)) == 7 + 3 + 3 + 3

    again = Replay(50, 20, sum(len(episode) + 1 for episode in episodes))
    loaded, first_row = load_replay(again, env, episodes, actor.normalizer), 0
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
