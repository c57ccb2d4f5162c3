"""Restarting inside compiled code, against `Env.reset` and `Env.step`."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import ROOT, shell
from numpy.testing import assert_allclose, assert_array_equal
from servers import STANDING

import mjxbigym
from mjxbigym.errors import UserError
from mjxbigym.protocol import EVALUATION_SEEDS, WARMUP_STEPS
from mjxbigym.types import take

pytestmark = pytest.mark.xdist_group("autoreset")

LIMIT = 5
STEPS = WARMUP_STEPS + 30
TASK = dataclasses.replace(mjxbigym.TASKS["drawer_top_open"], time_limit=LIMIT)


@pytest.fixture(scope="module")
def vec():
    return mjxbigym.make_autoreset(TASK, 2, pool_size=4, refresh=1, wbc="builtin", cameras="none")


def action_of(vec):
    return vec.env.normalize_action(np.tile(STANDING, (2, 1)))


@pytest.fixture(scope="module")
def played(vec):
    """The state after each step, all from one compiled function. The pool's first layouts are replaced on the way."""

    def step(state, _):
        state = vec.step(state, action_of(vec))
        return state, state.replace(pool=None, warming=None)

    return jax.device_get(jax.jit(lambda key: jax.lax.scan(step, vec.reset(key), length=STEPS)[1])(jax.random.key(0)))


def test_successive_episodes_in_a_slot_differ_and_none_has_an_evaluation_seed(played):
    starts = take(played, np.s_[LIMIT - 1 :: LIMIT])
    assert starts.final.truncated.all()
    assert not starts.env.steps.any()
    assert (starts.seed[1:] != starts.seed[:-1]).all()
    assert (abs(np.diff(starts.env.qpos, axis=0)).max(-1) > 1e-3).all()
    assert played.seed.min() >= EVALUATION_SEEDS.stop


def test_a_start_that_was_warmed_up_on_the_way_is_what_reset_gives(vec, played):
    fresh = ~np.isin(played.seed, played.seed[: WARMUP_STEPS - 1]) & (played.env.steps == 0)
    assert len(set(played.seed[fresh])) == 2
    for step, slot in np.argwhere(fresh)[:2]:
        expected = vec.env.reset([played.seed[step, slot]] * 2)
        for found, wanted in zip(
            *map(jax.tree.leaves, (take(played.env, (step, slot)), take(expected, 0))), strict=True
        ):
            assert_allclose(np.float64(found), np.float64(wanted), atol=1e-3, rtol=1e-3)


def test_the_final_state_is_the_one_that_the_step_led_to(vec, played):
    expected = vec.env.step(take(played.env, LIMIT - 2), action_of(vec))
    final = take(played.final, LIMIT - 1)
    assert_allclose(vec.env.observe(final).state, vec.env.observe(expected).state, atol=1e-5)
    assert final.steps.tolist() == [LIMIT] * 2


def test_reset_and_step_can_be_mapped_over_keys(vec):
    keys = jax.random.split(jax.random.key(1), 3)

    def begin(key):
        return vec.step(vec.reset(key), action_of(vec))

    mapped = jax.vmap(begin)(keys)
    assert len(np.unique(mapped.seed, axis=0)) > 1
    for number, key in enumerate(keys):
        assert_array_equal(mapped.seed[number], begin(key).seed)
        assert_allclose(mapped.env.qpos[number], begin(key).env.qpos, atol=1e-5)


def test_whichever_slots_end_none_repeats_its_seed(vec):
    state = vec.reset(jax.random.key(2))
    for ending in np.random.default_rng(0).random((40, 2)) < [0.9, 0.25]:
        before = state.replace(env=state.env.replace(steps=jnp.where(ending, LIMIT - 1, 0)))
        state = vec.step(before, action_of(vec))
        assert_array_equal(state.seed != before.seed, ending)


@pytest.mark.parametrize("mistake", [{"pool_size": 2}, {"refresh": -1}, {"seed": -1}, {"camera": "head"}])
def test_a_bad_setting_is_named(mistake):
    with pytest.raises(UserError, match=next(iter(mistake))):
        mjxbigym.make_autoreset(TASK, 2, wbc="builtin", **mistake)


@pytest.mark.xdist_group("mjx_warp")
@pytest.mark.long
def test_slots_restart_on_warp():
    task = dataclasses.replace(mjxbigym.TASKS["reach_target_dual"], time_limit=2)
    vec = mjxbigym.make_autoreset(task, 1, pool_size=2, engine="mjx_warp", physics="fast", wbc="builtin")
    states = [vec.reset(jax.random.key(0))]
    for _ in range(2):
        states.append(vec.step(states[-1], vec.env.normalize_action(STANDING[None])))
    assert [int(state.env.steps[0]) for state in states] == [0, 1, 0]
    assert [bool(a.seed == b.seed) for a, b in itertools.pairwise(states)] == [True, False]


@pytest.mark.slow
def test_the_ppo_example_learns_to_reach(groot_folder, tmp_path):
    finished = shell(ROOT / "examples" / "ppo.py", cwd=tmp_path)
    assert int(finished.stdout.split()[-1].rstrip("%")) > 80, finished.stderr
