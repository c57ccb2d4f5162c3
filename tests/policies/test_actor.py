"""What lies between the environment and an agent: scaling, stacking, augmentation, the ensemble and exploration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import actor_of, spec_of, unit_normalizer

from mjxbigym.agents.augmentation import mask_joints, random_shifts
from mjxbigym.env import actions
from mjxbigym.env.frame_stack import gather_frames
from mjxbigym.policies.actor import Ensemble, explore
from mjxbigym.training.replay import Replay
from mjxbigym.types import Horizon, Normalizer, Observation, Transition, Weights

SEEDS = np.zeros(1, np.uint32)


@pytest.fixture(scope="module")
def golden(golden_folder):
    return np.load(golden_folder / "cqn_as.npz")


@pytest.mark.parametrize("name", ["ensemble", "ensemble32"])
def test_ensemble_matches_the_reference(golden, name):
    plans = golden[f"{name}/plans"]
    _, taken = jax.lax.scan(lambda e, plan: e.add(plan[None], 0.01).pop(), Ensemble.empty(1, *plans.shape[1:]), plans)
    assert_allclose(taken[:, 0], golden[f"{name}/actions"], atol=1e-6)


def test_shift_matches_the_reference(golden):
    for image, (x, y), expected in zip(golden["shift/images"], golden["shift/xy"], golden["shift/out"], strict=True):
        frames = jnp.array(np.moveaxis(image.reshape(-1, 1, *image.shape[1:]), 1, -1)[:, None])  # of one channel each
        shifted = gather_frames(
            Observation(frames, jnp.zeros((len(frames), 1))),
            jnp.arange(len(frames))[None],
            np.array([[[y, x]]], int) - 8,
        ).rgb
        assert_array_equal(shifted[0, 0], np.moveaxis(expected, 0, -1))


def test_action_scaling_matches_the_reference(golden):
    low, high = golden["scale/min"], golden["scale/max"]
    assert_allclose(actions.normalize(golden["scale/raw"], low, high), golden["scale/normalised"], atol=1e-6)
    assert_allclose(actions.denormalize(golden["scale/normalised"], low, high), golden["scale/restored"], atol=1e-6)


def test_constant_state_entries_do_not_explode():
    normalizer = Normalizer.fit(jnp.array([[1.0, 5], [3, 5]]), jnp.zeros(1), jnp.ones(1))
    assert_allclose(normalizer.standardise(Observation(None, jnp.array([[4.0, 5.001]]))).state, [[2, 1]], rtol=1e-3)


def test_augmentation_shifts_each_view_and_spares_the_pelvis():
    size = 400
    replay = Replay(spec_of(50), 1, 2)
    key = jax.random.key(0)
    rgb = np.broadcast_to(np.moveaxis(np.indices((84, 84, 1), np.uint8)[..., 0], 0, -1), (2, 3, 84, 84, 3))
    replay_state = replay.write_observations(replay.init(), np.arange(2), Observation(rgb, np.ones((2, 50))))
    replay_state = replay.close_recorded(replay_state, [np.zeros((1, 1))], 1.0, True)
    first = jnp.zeros(size, int)
    shifts = random_shifts(jax.random.split(key), size, 3, 8)
    batch = jax.jit(replay.gather, static_argnums=(3, 4))(replay_state, first, first + 1, 4, Horizon(), shifts)
    batch = mask_joints(batch, replay.spec, 0.2, key)
    assert_array_equal(batch.observation.state, batch.next_observation.state)

    now, after = (
        np.array(o.rgb[:, :, 42, 42, [0, 1, 9, 10]], int) - 42 for o in (batch.observation, batch.next_observation)
    )
    assert set(now.ravel()) == set(range(-8, 9))
    assert_array_equal(now[..., :2], now[..., 2:])  # the frames of a view move together
    assert (now[:, 0] == now[:, 1]).mean() < 0.15
    assert (now == after).mean() < 0.15
    frames = np.reshape(batch.observation.state, (size, 4, 50))
    masked = frames[:, 0, 0] == 0
    assert masked.mean() == pytest.approx(0.2, abs=0.06)
    assert (frames[..., 46:] == 1).all()
    assert (frames[..., :46] == ~masked[:, None, None]).all()


class Still:
    def plan(self, params, observation, keys):
        return jnp.zeros((len(keys), 32, 20))


def test_exploration_adds_base_noise_on_the_first_three_slots(train_config):
    noisy = explore(jnp.zeros((5000, 20)), train_config().agent, jax.random.key(0))
    assert_allclose(noisy.std(0), [np.hypot(0.01, 0.03)] * 3 + [0.01] * 17, rtol=0.05)


class Echo:
    """Plans, for each of four steps, the sum of the stacked states plus a tenth for each step ahead."""

    def plan(self, params, observation, keys):
        return observation.state.sum(1)[:, None, None] + jnp.arange(4)[:, None] / 10


def test_a_chunk_is_executed_whole_from_only_the_frames_that_it_needs(train_config):
    actor = actor_of(Echo(), train_config("agent=deas", sequence_length=4, frame_stack=2).agent, 1, 1)
    carry = actor.init(1)
    act = jax.jit(actor.act)
    taken = []
    for step in range(1, 11):
        state = np.float32([[step if step in (1, 4, 5, 8, 9) else np.nan]])
        obs = Observation(np.zeros((1, 3, 84, 84, 3), np.uint8), state)
        carry, action = act(Weights(None, unit_normalizer(1, 1)), carry, obs, SEEDS, np.array([step - 1]))
        taken.append(action.item())
    assert_allclose(taken, [2, 2.1, 2.2, 2.3, 9, 9.1, 9.2, 9.3, 17, 17.1], rtol=1e-6)


def test_stacks_are_identical_in_acting_and_in_training(train_config):
    rng = np.random.default_rng(0)
    normalizer = Normalizer.fit(rng.normal(size=(9, 5)).astype(np.float32), jnp.zeros(20), jnp.ones(20))
    actor = actor_of(Still(), train_config().agent, 5, 20)
    replay = Replay(spec_of(5), 20, 0, 1, 10)
    on = jnp.ones(1, bool)
    obs = [
        Observation(rng.integers(256, size=(1, 3, 84, 84, 3), dtype=np.uint8), jnp.array(rng.normal(size=(1, 5))))
        for _ in range(7)
    ]
    carry = actor.init(1)
    replay_state = replay.begin(replay.init(), normalizer.standardise(obs[0]), on)
    stacks = []
    for step in range(6):
        carry, action = actor.act(Weights(None, normalizer), carry, obs[step], SEEDS, np.array([step]))
        stacks.append(carry.stack)
        transition = Transition(action, normalizer.standardise(obs[step + 1]), jnp.zeros(1), ~on, on & (step == 5))
        replay_state = replay.add(replay_state, transition, on)
    sampled = replay.gather(replay_state, jnp.zeros(6, int), jnp.arange(1, 7), 4, Horizon())
    jax.tree.map(lambda got, *expected: assert_array_equal(got, np.concatenate(expected)), sampled.observation, *stacks)
