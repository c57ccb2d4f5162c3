"""DEAS against the outputs of its authors' implementation, and against values that can be worked out by hand."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from golden_cases import LOSS_TOLERANCE, authors_numbers, below, check_gradients, check_weights, tree
from numpy.testing import assert_allclose
from simple_agents import actor_of, spec_of, unit_normalizer

from mjxbigym.agents.deas.agent import DEASState
from mjxbigym.agents.deas.histogram import Histogram
from mjxbigym.protocol import BUDGET
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.learner import Learner
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.replay import Replay
from mjxbigym.types import Batch, Observation

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def golden(golden_folder):
    return dict(np.load(golden_folder / "deas.npz"))


class Projection(nn.Module):
    """The authors' critic reads a vision-language embedding, which here takes the place of the images."""

    @nn.compact
    def __call__(self, observation):
        x = observation.rgb
        for layer in range(3):
            x = nn.silu(nn.Dense(20, name=f"mlp{layer}")(x))
        return jnp.concatenate([nn.tanh(nn.Dense(11, name="mlp3")(x)), observation.state], axis=1)


def our_name(name):
    return name.replace("project/", "embedding/").replace("/", "/params/", 1)


@pytest.fixture(scope="module")
def tiny(train_config):
    """They have no such actor, so its loss is given no weight."""
    golden = authors_numbers("deas")
    config = train_config("agent=deas", critic_width=24, value_width=18, actor_width=4, actor_weight=0).agent
    agent = config.build(3)
    horizon = config.horizon
    values = below(golden, "batch/")
    agent.embedding = Projection()
    params = tree(below(golden, "w/"), our_name) | {"actor": agent.actor.init(KEY, jnp.zeros((1, 20)))}
    state = DEASState(params, tree(below(golden, "target/"), our_name)["critic"], agent.optimizer.init(params))
    obs, after = (Observation(values[f"{p}embedding"], values[f"{p}prop"]) for p in ("", "next_"))
    reward = values["reward"] @ horizon.reward_discount ** np.arange(horizon.backup)
    discount = horizon.discount**horizon.backup * ~values["done"].any(1)
    return agent, state, Batch(obs, values["action"], reward, discount, after, None, None)


@pytest.mark.parametrize("gradients_by", ["norm", "tensor"])
def test_outputs_losses_and_gradients_match(request, tiny, gradients_by):
    golden = request.getfixturevalue("golden") if gradients_by == "tensor" else authors_numbers("deas")
    agent, state, batch = tiny

    @jax.jit
    def evaluate_case():
        x = agent.embedding.apply(state.params["embedding"], batch.observation)
        target = agent.target(state.params, batch)
        outputs = {"target_value": target, "target_dist": agent.histogram.hl_gauss(target)}
        for name, logits in {
            "v": agent.value.apply(state.params["value"], x),
            "q": agent.critic.apply(state.params["critic"], x, batch.action),
            "target_q": agent.critic.apply(state.target_critic, x, batch.action),
        }.items():
            outputs |= {name: agent.histogram.mean(logits), f"{name}_logits": logits}
        return outputs, *agent.gradients(state, batch)

    outputs, gradients, metrics = evaluate_case()
    for name, value in outputs.items():
        assert_allclose(value, golden[f"out/{name}"], rtol=0, atol=1e-4, err_msg=name)
    for name in ("value", "critic"):
        assert_allclose(metrics[f"{name}_loss"], golden[f"loss/{name}"], **LOSS_TOLERANCE)
    check_gradients(golden, {name: part for name, part in gradients.items() if name != "actor"}, our_name)


@pytest.mark.long
def test_optimiser_and_target_step_match(golden, tiny):
    agent, state, _ = tiny
    after = jax.jit(agent.apply_gradients)(state, state.params | tree(below(golden, "grad/"), our_name))
    check_weights(below(golden, "after/"), after.params, our_name)
    check_weights(below(golden, "target_after/"), {"critic": after.target_critic}, our_name)


@pytest.mark.long
def test_five_updates_match(tiny):
    agent, state, batch = tiny
    _, metrics = jax.lax.scan(lambda state, _: agent.update(state, batch, KEY), state, length=5)
    ours = np.stack([metrics["value_loss"], metrics["critic_loss"]], axis=1)
    assert_allclose(ours, authors_numbers("deas")["loss/five_updates"], **LOSS_TOLERANCE)


def test_histograms_match_and_stay_finite_outside_the_support(golden):
    histogram = Histogram(101)
    inside = golden["hlgauss/value"] <= 1
    blurred = histogram.hl_gauss(golden["hlgauss/value"][inside])
    assert_allclose(blurred, golden["hlgauss/probs"][inside], atol=1e-4)
    assert_allclose(histogram.mean(jnp.log(blurred)), golden["hlgauss/mean"][inside], atol=1e-4)
    assert_allclose(histogram.hl_gauss(jnp.array([-3, 1.2])), blurred[np.array([0, -1])])


@pytest.mark.parametrize(("actions", "critic", "actor"), [(20, 2_147_530, 1_509_696), (21, 2_163_914, 1_526_096)])
def test_parameter_counts(train_config, actions, critic, actor):
    example = Observation(np.zeros((1, 3, 84, 84, 12), np.uint8), np.zeros((1, 200), np.float32))
    params = jax.eval_shape(train_config("agent=deas").agent.build(actions).init, example, KEY).params
    counts = [sum(leaf.size for leaf in jax.tree.leaves(params[name])) for name in ("critic", "value", "actor")]
    assert counts == [critic, 855_141, actor]


# A corridor of five cells. The action +0.5 moves on a cell, and from the last one earns the reward. The action -0.5
# ends the episode with nothing. A chunk is two steps.
CELLS = 5
DISCOUNT = 0.9
REWARD_DISCOUNT = 0.7
EXPECTILE = 0.7
ON = 0.5
OFF = -0.5


class StateOnly(nn.Module):
    def __call__(self, observation):
        return observation.state


def true_values(episodes):
    """Q of going on twice, and V, from each cell. Every other chunk is worth nothing."""
    q, v = np.zeros(CELLS), np.zeros(CELLS)
    for cell in reversed(range(CELLS)):
        q[cell] = REWARD_DISCOUNT ** (CELLS - 1 - cell) if cell + 2 >= CELLS else DISCOUNT**2 * v[cell + 2]
        # Replay draws an episode and then a step, so each visit counts for one over its episode's length.
        visits = [(1 / len(taken), OFF not in taken[cell : cell + 2]) for taken in episodes if len(taken) > cell]
        good, bad = (sum(weight for weight, went_on in visits if went_on == kind) for kind in (True, False))
        v[cell] = q[cell] * EXPECTILE * good / (EXPECTILE * good + (1 - EXPECTILE) * bad)
    return q, v


@pytest.mark.long
def test_values_on_a_chain_are_the_true_ones_and_steer_the_actor(train_config):
    """Through replay and the offline loop, with successes and failures."""
    episodes = [[ON] * CELLS] * 6 + [[ON] * cell + [OFF] for cell in range(CELLS)]
    sizes = {"frame_stack": 1, "sequence_length": 2, "batch_size": 256, "bins": 101, "shift_pad": 0}
    widths = {"critic_width": 32, "value_width": 16, "actor_width": 32}
    rates = {"discount": DISCOUNT, "reward_discount": REWARD_DISCOUNT, "learning_rate": 2e-3, "target_rate": 0.05}
    config = train_config("agent=deas", state_mask_chance=0, advantage_scale=30, **sizes, **widths, **rates).agent
    agent = config.build(1)
    agent.embedding = StateOnly()

    cells = np.concatenate([np.arange(len(taken) + 1) for taken in episodes])
    replay = Replay(spec_of(CELLS + 1), 1, len(cells))
    obs = Observation(np.zeros((len(cells), 3, 84, 84, 3), np.uint8), jnp.eye(CELLS + 1)[cells])
    replay_state = replay.close_recorded(
        replay.write_observations(replay.init(), np.arange(len(cells)), obs),
        [np.float32(taken)[:, None] for taken in episodes],
        reward=np.float32([OFF not in taken for taken in episodes]),
        terminated=True,
    )
    learner = Learner(actor_of(agent, config, CELLS + 1, 1), unit_normalizer(CELLS + 1, 1), replay, Devices())
    loop = OfflineLoop(learner, replay_state, seed=0)
    loop.advance(Budget(BUDGET, "updates"), 1200)

    params = loop.agent_state.params
    x = jnp.eye(CELLS + 1)[:CELLS]
    q, v = true_values(episodes)
    for action, expected in ((ON, q), (OFF, 0 * q)):
        learnt = agent.histogram.mean(agent.critic.apply(params["critic"], x, jnp.full((CELLS, 2, 1), action)))
        assert_allclose(learnt, np.stack([expected] * 2, axis=1), atol=0.03)
    assert_allclose(agent.histogram.mean(agent.value.apply(params["value"], x)), v, atol=0.03)
    # From the first cell, more than half of the stored chunks fail, so plain cloning would not give this.
    assert_allclose(agent.chunk(params["actor"], x), ON, atol=0.05)
