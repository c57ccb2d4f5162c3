"""CQN-AS against the outputs of its authors' implementation."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from golden_cases import (
    LOSS_TOLERANCE,
    authors_numbers,
    batch_of,
    below,
    check_gradients,
    check_weights,
    paper_size_case,
    tree,
)
from numpy.testing import assert_allclose, assert_array_equal

from mjxbigym.agents.cqn_as import projections, zoom
from mjxbigym.agents.cqn_as.agent import CQNASState
from mjxbigym.types import Batch, Observation

KEY = jax.random.key(0)
TINY = {
    "frame_stack": 2,
    "sequence_length": 4,
    "encoder_channels": [4, 6, 10, 8],
    "hidden_width": 24,
    "feature_width": 11,
}
LOSSES = {"td": "td_loss", "fosd": "dominance_loss", "margin": "margin_loss", "total": "loss"}


@pytest.fixture(scope="module")
def golden(golden_folder):
    return dict(np.load(golden_folder / "cqn_as.npz"))


def our_name(name):
    """Flax numbers the layers of a list with an underscore, and keeps each module's weights under "params"."""
    module, rest = name.split("/", 1)
    return f"{module}/params/" + (re.sub(r"([a-z])(\d)/", r"\1_\2/", rest) if module == "critic" else rest)


def state_and_batch(agent, case):
    online, target = (tree(below(case, prefix), our_name) for prefix in ("w/", "target/"))
    return CQNASState(online, target["critic"], agent.optimizer.init(online)), batch_of(below(case, "batch/"))


@pytest.fixture(scope="module")
def tiny(golden, train_config):
    """Its batch of six takes two passes."""
    agent = train_config(projection="reference", samples_per_pass=4, **TINY).agent.build(7)
    return agent, *state_and_batch(agent, golden)


def evaluate_case(agent, state, batch):
    """Everything that the golden file records of one update, under its names."""
    keys = jax.random.split(KEY, len(batch.reward))
    features, next_features = (
        agent.encoder.apply(state.params["encoder"], o.rgb) for o in (batch.observation, batch.next_observation)
    )
    bins, centres = zoom.encode(batch.action, 3, 5)
    logits = agent.critic.apply(state.params["critic"], features, batch.observation.state, centres).of_all_bins()
    target = agent.target(state, batch, keys)
    gradients, metrics = agent.gradients(state, batch, KEY)
    outputs = {
        "features": features,
        "next_features": next_features,
        "bins": bins,
        "centres": centres,
        "logits": logits[..., :51],  # a GPU adds atoms that have no probability
        "q": agent.expected(logits),
        "next_action": agent.greedy(state.params["critic"], next_features, batch.next_observation.state, keys),
        "target_dist": target[..., :51],
        "target_mass": target.sum(-1),
        "act": agent.plan(agent.policy_params(state), batch.observation, keys),
    }
    return outputs, metrics, gradients


def check_case(golden, agent, state, batch):
    outputs, metrics, gradients = jax.jit(evaluate_case, static_argnums=0)(agent, state, batch)
    compared = outputs.keys() & below(golden, "out/").keys()
    assert compared >= {"q", "next_action", "act", "target_mass"}
    for name in compared:
        tolerance = {"bins": 0, "centres": 1e-6, "next_action": 1e-6, "act": 1e-6}.get(name, 1e-4)
        assert_allclose(outputs[name], golden[f"out/{name}"], rtol=0, atol=tolerance, err_msg=name)
    for theirs, ours in LOSSES.items():
        assert_allclose(metrics[ours], golden[f"loss/{theirs}"], **LOSS_TOLERANCE)
    check_gradients(golden, gradients, our_name)


@pytest.mark.long
def test_tiny_case_matches_outputs_losses_and_gradients(golden, tiny, each_platform):
    check_case(golden, *tiny)


@pytest.mark.long
def test_optimiser_and_target_step_match(golden, tiny):
    agent, state, _ = tiny
    after = jax.jit(agent.apply_gradients)(state, tree(below(golden, "grad/"), our_name))
    check_weights(below(golden, "after/"), after.params, our_name)
    check_weights(below(golden, "target_after/"), {"critic": after.target_critic}, our_name)


@pytest.mark.long
def test_five_updates_match(golden, tiny):
    agent, state, batch = tiny
    _, metrics = jax.lax.scan(lambda state, _: agent.update(state, batch, KEY), state, length=5)
    ours = np.stack([metrics[LOSSES[name]] for name in ("td", "fosd", "margin")], axis=1)
    assert_allclose(ours, golden["loss/five_updates"], **LOSS_TOLERANCE)


@pytest.mark.long
def test_default_projection_gives_the_textbook_loss(tiny, train_config):
    agent = train_config(**TINY).agent.build(7)
    (_, state, batch) = tiny
    metrics = jax.jit(lambda: agent.gradients(state, batch, KEY)[1])()
    assert_allclose([metrics["td_loss"], metrics["loss"]], [5.896372, 3.547140], **LOSS_TOLERANCE)


def test_paper_size_case_matches(train_config):
    agent = train_config(projection="reference").agent.build(20)
    case = paper_size_case(authors_numbers("cqn_as"), (2, 32, 20))
    check_case(case, agent, *state_and_batch(agent, case))


def test_zoom_matches(golden):
    bins, centres = zoom.encode(golden["code/action"], 3, 5)
    assert_array_equal(bins, golden["code/bins"])
    assert_allclose(centres[:, 1:], (golden["code/low"] + golden["code/high"])[:, :2] / 2, atol=1e-6)
    assert_allclose(zoom.zoom(centres[:, 2], bins[:, 2], 2, 5), golden["code/decoded"], atol=1e-6)


@pytest.mark.parametrize(("levels", "bins"), [(3, 5), (1, 2), (2, 7), (4, 4)])
def test_decoding_lands_within_half_a_cell(levels, bins):
    action = np.random.default_rng(levels).uniform(-1, 1, 5000).astype(np.float32)
    chosen, centres = zoom.encode(action, levels, bins)
    assert abs(zoom.zoom(centres[:, -1], chosen[:, -1], levels - 1, bins) - action).max() <= bins**-levels + 1e-6


def test_reference_projection_matches(golden):
    for (reward, discount), expected in zip(golden["proj/reward_discount"], golden["proj/matrix"], strict=True):
        assert_allclose(projections.reference_projection(golden["proj/support"], reward, discount), expected, atol=1e-4)


@pytest.mark.parametrize(("reward", "discount"), [(0, 0.99), (0, 0), (1, 0), (0.32, 1), (-0.7, 0.5)])
@pytest.mark.long
def test_default_projection_conserves_mass_and_mean(reward, discount):
    support = jnp.linspace(-2, 2, 51)
    matrix = projections.conserving_projection(support, reward, discount)
    assert_allclose(matrix.sum(1), 1, atol=1e-5)
    assert_allclose(matrix @ support, np.clip(reward + discount * support, -2, 2), atol=1e-5)


@pytest.mark.parametrize(("actions", "states", "count"), [(21, 56, 29_536_250), (20, 50, 29_375_176)])
def test_parameter_count_is_the_papers(train_config, actions, states, count):
    example = Observation(np.zeros((1, 3, 84, 84, 12), np.uint8), np.zeros((1, 4 * states), np.float32))
    state = jax.eval_shape(train_config().agent.build(actions).init, example, KEY)
    assert sum(leaf.size for leaf in jax.tree.leaves(state.params)) == count


@pytest.mark.long
def test_untrained_agent_acts_at_random_and_survives_a_batch_without_demonstrations(train_config):
    agent = train_config(**TINY).agent.build(7)
    seen = Observation(jnp.zeros((8, 3, 84, 84, 6), jnp.uint8), jnp.zeros((8, 18)))
    batch = Batch(seen, jnp.zeros((8, 4, 7)), jnp.zeros(8), jnp.full(8, 0.99), seen, jnp.zeros(8, bool), None)

    @jax.jit
    def begin():
        state = agent.init(seen, KEY)
        plan = agent.plan(agent.policy_params(state), seen, jax.random.split(KEY, 8))
        return plan, agent.gradients(state, batch, KEY)[1]

    plan, metrics = begin()
    assert_allclose(plan.std(), 3**-0.5, atol=0.06)
    assert_allclose([metrics["td_loss"], metrics["loss"]], [np.log(51), 0.1 * np.log(51)], rtol=1e-5)
