"""A checkpoint as a policy."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from commands import (
    shell,
)
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.agents.cqn_as import CQNASConfig
from mjxbigym.env import actions
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.rollout.starts import Slots, warmed_up
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.types import Weights


def first_physical_action(folder):
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin")
    with Checkpoints(Path(folder)) as checkpoints:
        weights = checkpoints.load(39)
    policy = LearnedPolicy(env, Actor(CQNASConfig(**RunRecord.read(Path(folder)).config["agent"]), env.spec, 20))
    slots = Slots.of(env, list(warmed_up(env, [5])), observed=True)
    _, action = jax.jit(policy.act, static_argnums=3)(weights, policy.init(1), slots, True)
    return env.denormalize_action(action)[0].tolist()


@pytest.mark.slow
def test_a_new_process_with_more_devices_and_no_demonstrations_takes_the_same_action(trained, tmp_path):
    script = f"import runpy; print(runpy.run_path({__file__!r})['first_physical_action']({trained.name!r}))"
    variables = {"MJXBIGYM_CACHE": str(tmp_path), "JAX_NUM_CPU_DEVICES": "3"}
    elsewhere = shell("-c", script, cwd=trained.parent, **variables)
    assert elsewhere.returncode == 0, elsewhere.stderr
    assert_allclose(json.loads(elsewhere.stdout), first_physical_action(trained), atol=1e-6)


@pytest.mark.long
def test_a_checkpoints_own_ranges_give_its_actions_their_meaning(trained, tmp_path):
    shutil.copy(trained / "run.json", tmp_path)
    with Checkpoints(trained) as source, Checkpoints(tmp_path, writable=True) as halved:
        params, normalizer = source.load(39)
        halved.save(
            Budget(41, "interactions", 39, 39),
            Weights(
                params, normalizer.replace(action_low=normalizer.action_low / 2, action_high=normalizer.action_high / 2)
            ),
        )
    assert_allclose(normalizer.action_high, actions.action_ranges(False)[1])
    expected = np.clip(np.divide(first_physical_action(trained), 2), *actions.action_ranges(False))
    assert_allclose(first_physical_action(tmp_path), expected, atol=1e-6)
