"""The online loop, with an agent too simple to take any time."""

import dataclasses
import itertools
import json
import queue
import shutil
import threading
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import Counting, OnlineCounting, Summing, counting

import mjxbigym
from mjxbigym.agents.microbatches import accumulate_gradients
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import BUDGET, EVALUATION_SEEDS, Outcome
from mjxbigym.rollout.starts import training_starts
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training import memory
from mjxbigym.training.learner import Learner
from mjxbigym.training.loading import load_replay
from mjxbigym.training.online import OnlineLoop, store_step
from mjxbigym.training.replay import Replay
from mjxbigym.training.run import train
from mjxbigym.types import Horizon, Normalizer

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("online")]


class Driven:
    """A loop with the budget that it has spent."""

    def __init__(self, train_config, num_envs, lane_rows=40, schema=OnlineCounting, on_host=True, ratio=1):
        task = dataclasses.replace(mjxbigym.TASKS["reach_target_single"], time_limit=6)
        self.env = env = mjxbigym.make(task, num_envs, "native", "builtin")
        env.engine.on_host = on_host  # its callbacks also work inside a compiled step
        self.replay = Replay(env.spec, 20, 2, num_envs, lane_rows)
        normalizer = Normalizer(jnp.zeros(50), jnp.ones(50), env.action_low, env.action_high)
        self.learner = Learner(Actor(counting(train_config, schema), env.spec, 20), normalizer, self.replay, Devices())
        replay_state = self.replay.close_recorded(self.replay.init(), [np.zeros((1, 20))], 1.0, True)
        self.loop = OnlineLoop(env, self.learner, replay_state, 0, ratio)
        self.budget = Budget(BUDGET, "interactions")

    def advance(self, granted):
        """Returns the episodes that ended."""
        metrics = self.loop.advance(self.budget, granted)
        self.budget = metrics.budget
        self.losses = metrics.losses
        return [episode for _, episode in metrics.episodes]

    @property
    def slots(self):
        return self.loop.state.slots


def test_successive_episodes_in_one_slot_start_differently(train_config):
    """There are more of them than the pool holds."""
    episodes = Driven(train_config, 1).advance(7 * 6)
    assert len({episode.mocap_pos.tobytes() for episode in episodes}) == 7
    assert [episode.seed for episode in episodes] == [
        *np.random.default_rng(0).integers(EVALUATION_SEEDS.stop, 2**32, 7)
    ]


@pytest.mark.parametrize(("ratio", "updates"), [(0.1, [0, 1, 3]), (2.5, [17, 25, 75])])
def test_the_updates_follow_the_interactions_at_the_given_ratio(train_config, ratio, updates):
    driven = Driven(train_config, 3, ratio=ratio)
    for granted, expected in zip((7, 3, 20), updates, strict=True):
        driven.advance(granted)
        assert driven.budget.updates == driven.loop.agent_state["updates"] == expected


@pytest.fixture(scope="module")
def story(train_config):
    """Three slots: a partial step, a NaN in the second slot, and then on to the first time-out."""
    driven = Driven(train_config, 3, lane_rows=600)
    seen = {"partial": driven.advance(7), "budget": driven.budget, "steps": driven.slots.env.steps.tolist()}
    state = jax.tree.map(np.array, driven.slots.env)
    state.physics.qvel[1, 21] = np.nan
    driven.loop.state = driven.loop.state.replace(slots=driven.slots.replace(env=state))
    seen["error"] = driven.advance(3)
    seen["restarted"] = jax.device_get(driven.slots)
    driven.advance(3)
    seen["before the end"] = jax.device_get(driven.slots.env)
    seen["timeout"] = driven.advance(3)
    return driven, seen


def test_a_partial_step_spends_exactly_what_is_granted_with_one_update_each(story):
    driven, seen = story
    assert seen["budget"].interactions == seen["budget"].updates == 7
    assert seen["partial"] == []
    assert seen["steps"] == [3, 2, 2]
    assert driven.loop.agent_state["updates"] == 7 + 3 + 3 + 3


def test_a_nan_ends_its_episode_and_reaches_nothing(story):
    driven, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["error"]] == [(Outcome.PHYSICS_ERROR, 3)]
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves((driven.loop.replay_state, driven.slots, driven.losses))
    )


def test_a_restarted_slot_equals_a_fresh_one_and_the_others_go_on(story):
    driven, seen = story
    slots = seen["restarted"]
    fresh = driven.env.reset([int(slots.seed[1])] * 3)
    jax.tree.map(lambda a, b: assert_array_equal(a[1], b[1]), slots.env, fresh)
    assert (slots.obs.rgb[1] != driven.env.observe(fresh).rgb[1]).mean() < 1e-3
    assert slots.env.steps.tolist() == [4, 0, 3]


def test_the_last_transition_holds_the_final_observation_and_only_a_timeout_bootstraps(story):
    driven, seen = story
    assert [(episode.outcome, len(episode)) for episode in seen["timeout"]] == [(Outcome.TIMEOUT, 6)]
    rows = jnp.array([2, 602]), jnp.array([6, 3])
    last = driven.replay.gather(driven.loop.replay_state, *rows, 1, Horizon(discount=0.5))
    assert_array_equal(last.discount, [0.5, 0])
    final = driven.env.observe(driven.env.step(seen["before the end"], np.tile(last.action[0], (3, 1))))
    assert_allclose(last.next_observation.state[0], final.state[0], atol=1e-4)
    assert (last.next_observation.rgb[0] != final.rgb[0]).mean() < 1e-3
    assert (last.next_observation.rgb[0] != driven.slots.obs.rgb[0]).mean() > 0.01


def test_no_step_copies_the_replay(story):
    driven, _ = story
    loop = driven.loop
    key = jax.random.key(0)
    _, collected = loop.collector.compiled_step.eval_shape((loop.agent_state, key), loop.state, np.ones(3, bool))
    calls = {
        "store": (partial(store_step, driven.learner), loop.replay_state, collected, driven.slots.obs),
        "update": (loop.update, (loop.agent_state, driven.losses), loop.replay_state, key, 0),
    }
    for name, (function, *arguments) in calls.items():
        compiled = jax.jit(function, donate_argnums=0).lower(*arguments).compile()
        assert memory.working_bytes(compiled) < driven.replay.bytes / 4, name


def test_the_compiled_step_equals_the_hosts_through_several_episode_ends(train_config):
    """The agent's weights are a sum of all that it was given, and steer its actions. The lanes wrap round."""
    ends = []
    for on_host in (True, False):
        driven = Driven(train_config, 4, lane_rows=16, schema=Summing, on_host=on_host)
        episodes = [(e.seed, e.qpos) for granted in (7, 30, 30, 2, 30, 5) for e in driven.advance(granted)]
        ends.append((driven.slots, driven.loop.agent_state, driven.loop.replay_state, driven.losses, episodes))
    assert len(episodes) > 3 * 4  # more than the pool holds
    for (path, host), compiled in zip(jax.tree.leaves_with_path(ends[0]), jax.tree.leaves(ends[1]), strict=True):
        name = jax.tree_util.keystr(path)
        dtype = np.asarray(host).dtype
        if dtype == np.uint8:  # images
            assert (host != compiled).mean() < 1e-3, name
        elif dtype == np.float32:  # one program is not rounded as several are
            assert abs(host - compiled).max(initial=0) <= 1e-3 * abs(host).max(initial=0), name
        else:
            assert_array_equal(host, compiled, name)


def test_the_hosts_physics_runs_beside_the_update(train_config, monkeypatch):
    """Each waits for the other to have begun, which fails if either comes first."""
    driven = Driven(train_config, 1)
    both = threading.Barrier(2, timeout=20)

    def meeting(function):
        return lambda *arguments: (both.wait(), function(*arguments))[1]

    monkeypatch.setattr(driven.env, "drive", meeting(driven.env.drive))
    monkeypatch.setattr(driven.loop, "_update", meeting(driven.loop._update))
    driven.advance(3)
    assert driven.budget.interactions == 3


def test_starts_are_warmed_up_ahead_of_need_and_go_on_from_any_point(monkeypatch):
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin")
    threads = queue.Queue()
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
    """Failures, time-outs and those in progress, with their images rendered again."""
    driven, seen = story
    env, replay, loop = driven.env, driven.replay, driven.loop
    episodes = [*seen["error"], *seen["timeout"], *loop.unfinished()]
    assert [episode.outcome for episode in episodes] == [Outcome.PHYSICS_ERROR, Outcome.TIMEOUT, *[Outcome.RUNNING] * 2]
    assert sum(map(len, episodes)) == 7 + 3 + 3 + 3

    again = Replay(env.spec, 20, sum(len(episode) + 1 for episode in episodes))
    loaded = load_replay(again, env, episodes, driven.learner.normalizer)
    first_row = 0
    for episode, online_row in zip(episodes, (602, 2), strict=False):
        steps = jnp.arange(len(episode)) + 1
        kept = again.gather(loaded, jnp.full_like(steps, first_row), steps, 1, Horizon(discount=0.5))
        live = replay.gather(loop.replay_state, jnp.full_like(steps, online_row), steps, 1, Horizon(discount=0.5))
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
