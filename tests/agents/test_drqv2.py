"""DrQ-v2+ against the outputs of its authors' implementation."""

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
from numpy.testing import assert_allclose

from mjxbigym.agents.drqv2.agent import DrQV2State, Trained
from mjxbigym.types import Observation

KEY = jax.random.key(0)
TINY = {"frame_stack": 2, "encoder_channels": [4, 6, 10, 8], "hidden_width": 24, "feature_width": 11}


@pytest.fixture(scope="module")
def golden(golden_folder):
    return dict(np.load(golden_folder / "drqv2plus.npz"))


def our_name(name):
    name = re.sub(r"^actor/(?=mlp|head)", "actor/mean/", re.sub(r"/(?=img|prop)", "/trunk/", name))
    return name.replace("/", "/params/", 1)


def split(params):
    return {name: params[name] for name in ("encoder", "critic")}, params["actor"]


def inputs(agent, case):
    value, actor = (Trained(part, agent.optimizer.init(part)) for part in split(tree(below(case, "w/"), our_name)))
    state = DrQV2State(value, actor, tree(below(case, "target/"), our_name)["critic"], jnp.int32(0))
    return state, batch_of(below(case, "batch/")), np.stack([case["batch/target_noise"], case["batch/actor_noise"]])


def evaluate_case(agent, state, batch, noise):
    """Everything that the golden file records of one update, under its names."""
    target = agent.target(state, batch, noise[0])
    gradients, (features, metrics) = jax.grad(agent.critic_loss, has_aux=True)(state.value.params, batch, target)
    stepped = agent.step(state.value, gradients).params["critic"]
    actor_gradients, actor_metrics = jax.grad(agent.actor_loss, has_aux=True)(
        state.actor.params, stepped, features, batch, noise[1]
    )
    act, next_act = (
        agent.plan(agent.policy_params(state), o, None)[:, 0] for o in (batch.observation, batch.next_observation)
    )
    logits = agent.critic.apply(state.value.params["critic"], features, batch.observation.state, batch.action[:, 0])
    outputs = {
        "features": features,
        "act": act,
        "actor_sample": agent.smooth(act, noise[1]),
        "next_action": agent.smooth(next_act, noise[0]),
        "target_value": target,
        "target_dist": agent.two_hot(target),
        "logits": logits,
        "q": agent.expected(logits),
    }
    return outputs, metrics | actor_metrics, gradients | {"actor": actor_gradients}


@pytest.mark.parametrize("size", [pytest.param("tiny", marks=pytest.mark.long), "paper"])
def test_outputs_losses_and_gradients_match(request, train_config, size, each_platform):
    case = request.getfixturevalue("golden") if size == "tiny" else paper_size_case(authors_numbers("drqv2"), (2, 20))
    settings = TINY if size == "tiny" else {}
    agent = train_config("agent=drqv2", **settings).agent.build(case["batch/action"].shape[1])
    outputs, metrics, gradients = jax.jit(evaluate_case, static_argnums=0)(agent, *inputs(agent, case))
    for name in outputs.keys() - ({"features"} if size == "paper" else set()):
        assert_allclose(outputs[name], case[f"out/{name}"], rtol=0, atol=1e-4, err_msg=name)
    for theirs, ours in {"critic": "critic_loss", "actor_bc": "cloning_loss", "actor_total": "actor_loss"}.items():
        assert_allclose(metrics[ours], case[f"loss/{theirs}"], **LOSS_TOLERANCE)
    check_gradients(case, gradients, our_name)


@pytest.mark.long
def test_optimiser_steps_match(golden, train_config):
    agent = train_config("agent=drqv2", **TINY).agent.build(7)
    state = inputs(agent, golden)[0]
    gradients = split(tree(below(golden, "grad/"), our_name))
    value, actor = map(jax.jit(agent.step), (state.value, state.actor), gradients)
    check_weights(below(golden, "after/"), value.params | {"actor": actor.params}, our_name)


@pytest.mark.long
def test_five_updates_match_and_the_critic_is_then_copied(golden, train_config, monkeypatch):
    agent = train_config("agent=drqv2", target_interval=5, **TINY).agent.build(7)
    state, batch, noise = inputs(agent, golden)
    monkeypatch.setattr(jax.random, "normal", lambda *_: noise)
    state, metrics = jax.lax.scan(lambda state, _: agent.update(state, batch, KEY), state, length=5)
    ours = metrics["critic_loss"], metrics["actor_loss"] - metrics["cloning_loss"], metrics["cloning_loss"]
    assert_allclose(np.stack(ours, axis=1), golden["loss/five_updates"], **LOSS_TOLERANCE)
    assert jax.tree.all(jax.tree.map(np.array_equal, state.target_critic, state.value.params["critic"]))


def test_two_hot_matches(golden, train_config):
    agent = train_config("agent=drqv2").agent.build(7)
    assert_allclose(agent.two_hot(golden["twohot/value"]), golden["twohot/probs"], atol=1e-4)


@pytest.mark.parametrize(("actions", "states", "count"), [(21, 56, 8_387_967), (20, 50, 8_381_822)])
def test_parameter_count_is_the_papers(train_config, actions, states, count):
    example = Observation(np.zeros((1, 3, 84, 84, 12), np.uint8), np.zeros((1, 4 * states), np.float32))
    state = jax.eval_shape(train_config("agent=drqv2").agent.build(actions).init, example, KEY)
    assert sum(leaf.size for leaf in jax.tree.leaves((state.value.params, state.actor.params))) == count
