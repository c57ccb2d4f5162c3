"""Sharing work among several devices."""

import jax
import numpy as np
import pytest
from commands import EASY, SMALL, only_run, rows_of
from numpy.testing import assert_allclose
from simple_agents import spec_of, unit_normalizer

import mjxbigym
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.learner import Learner
from mjxbigym.training.replay import Replay

pytestmark = pytest.mark.long


def test_two_devices_learn_what_one_does(run, tmp_path):
    command = ["train", "agent=drqv2", *EASY, *SMALL, "num_envs=2", "budget.interactions=6", "agent.learning_rate=1e-5"]
    assert [run(*command, f"devices={count}", f"out={count}") for count in (1, 2)] == ["", ""]
    one, two = (only_run(tmp_path / count) for count in "12")
    assert RunRecord.read(one).recipe == RunRecord.read(two).recipe
    losses = [
        [line["critic_loss"], line["actor_loss"]] for folder in (one, two) for line in rows_of(folder / "metrics.jsonl")
    ]
    assert_allclose(losses[:6], losses[6:], rtol=1e-4)
    with Checkpoints(one) as first, Checkpoints(two) as second:
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2e-6), first.load(6), second.load(6))


@pytest.mark.slow
def test_an_update_on_two_devices_gives_each_half_of_the_batch(train_config):
    agent = train_config("preset=quick", batch_size=12, demo_batch_size=10, samples_per_pass=22, levels=1).agent
    learner = Learner(Actor(agent, spec_of(5), 2), unit_normalizer(5, 2), Replay(spec_of(5), 2, 100), Devices(2))
    key = jax.random.key(0)
    code = (
        learner.gradient_step.lower(jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key)
        .compile()
        .as_text()
    )
    assert "f32[11,21,21,4]" in code
    assert "f32[22,21,21,4]" not in code
    assert "all-reduce" in code


@pytest.mark.slow
def test_on_mjx_jax_two_devices_take_the_steps_that_one_does():
    """From one warm-up: XLA rounds this engine differently for each count, and the landing of the feet amplifies it."""
    start = jax.device_get(mjxbigym.make("reach_target_single", 4, "native", "builtin").reset(range(4)))
    taken = np.random.default_rng(0).uniform(-0.1, 0.1, (8, 4, 20))
    ends = []
    for devices in (1, 2):
        env = mjxbigym.make("reach_target_single", 4, "mjx_jax", "builtin", devices=devices)
        state = env.devices.by_row(start)
        for action in taken:
            state = env.step(state, action)
        ends.append(state.qpos)
    assert len(ends[1].sharding.device_set) == 2
    assert abs(np.diff(ends[0], axis=0)).max(axis=1).min() > 0.01  # so that swapped rows would show
    assert_allclose(*ends, atol=1e-4)
