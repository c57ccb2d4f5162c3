"""What holds for every agent that has a file in `conf/agent`: it keeps the contract, and it learns from pixels."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from simple_agents import spec_of, unit_normalizer

from mjxbigym.agents.imitation import ImitationConfig
from mjxbigym.cli.arguments import CONF
from mjxbigym.policies.actor import Actor
from mjxbigym.protocol import BUDGET
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runtime.devices import Devices
from mjxbigym.training.learner import Learner
from mjxbigym.training.offline import OfflineLoop
from mjxbigym.training.replay import Replay
from mjxbigym.types import Observation

pytestmark = pytest.mark.long

UPDATES = 250
AGENTS = sorted(path.stem for path in CONF.glob("agent/*.yaml"))

# A cart must be at a lamp on its left or right when time is up. Only the second camera shows which side that is.
STEPS = 10
SPEED = 0.2
NEAR = 0.25


def observe(position, side, rng):
    rgb = rng.integers(100, size=(len(side), 3, 84, 84, 3), dtype=np.uint8)
    for image, column in zip(rgb, np.where(side < 0, 8, 52), strict=True):
        image[1, 30:54, column : column + 24] = 255
    return Observation(rgb, np.float32(np.tile(abs(position)[:, None], 5)))  # a distance, with no sign


def drive(policy, side, rng):
    """Observations [STEPS + 1], actions [STEPS, N, 2] and the successes. The second action moves nothing."""
    position = np.zeros(len(side))
    taken = []
    obs = [observe(position, side, rng)]
    for _ in range(STEPS):
        taken.append(np.array(policy(obs[-1])))
        position = position + SPEED * taken[-1][:, 0]
        obs.append(observe(position, side, rng))
    return obs, np.stack(taken), abs(position - side) < NEAR


def demonstrations(rng, count=16):
    side = np.resize([-1, 1], count)

    def demonstrator(_):
        return np.stack([0.5 * side + rng.normal(0, 0.03, count), 0.3 * side], axis=1)

    obs, taken, successes = drive(demonstrator, side, rng)
    assert successes.all()
    rows = jax.tree.map(lambda *steps: np.concatenate(np.stack(steps, axis=1)), *obs)
    replay = Replay(spec_of(5), 2, len(rows.state))
    replay_state = replay.write_observations(replay.init(), np.arange(replay.rows), rows)
    return replay, replay.close_recorded(replay_state, list(taken.swapaxes(0, 1)), reward=1.0, terminated=True)


def play(act, actor, weights):
    """The actions and the share of successes, on images that training has not seen."""
    carry = actor.init(20)
    steps = itertools.count()

    def policy(obs):
        nonlocal carry
        carry, action = act(weights, carry, obs, np.arange(20, dtype=np.uint32), np.full(20, next(steps), np.int32))
        return action

    _, taken, successes = drive(policy, np.resize([-1, 1], 20), np.random.default_rng(1))
    return taken, successes.mean()


CASES = [
    pytest.param((name, precision), id=f"{name}-{precision}", marks=[pytest.mark.xdist_group(name + precision), *slow])
    for name in AGENTS
    for precision, slow in (("float32", []), ("bfloat16", [pytest.mark.slow]))
]


@pytest.fixture(scope="module", params=CASES)
def trained(request, train_config):
    name, precision = request.param
    config = train_config(f"agent={name}", "preset=quick", batch_size=8, precision=precision).agent
    if isinstance(config, ImitationConfig):
        config.weights = "random"
    actor = Actor(config, spec_of(5), 2)
    replay, replay_state = demonstrations(np.random.default_rng(0))
    learner = Learner(actor, unit_normalizer(5, 2), replay, Devices())
    loop = OfflineLoop(learner, replay_state, seed=0)
    act = jax.jit(actor.act)
    before = play(act, actor, learner.weights(loop.agent_state))
    metrics = loop.advance(Budget(BUDGET, "updates"), UPDATES)
    weights = learner.weights(loop.agent_state)
    return actor, weights, metrics, before, play(act, actor, weights)


def test_it_learns_a_task_that_needs_the_cameras(trained):
    """A policy that ignored them could succeed in only half of the episodes."""
    *_, (_, before), (_, after) = trained
    assert before <= 0.5
    assert after >= 0.9


def test_it_updates_acts_and_acts_the_same_once_saved_and_loaded(trained, tmp_path):
    actor, weights, metrics, (untrained, _), (taken, _) = trained
    assert metrics.budget.updates == UPDATES
    assert metrics.losses
    assert all(np.shape(total) == () and np.isfinite(total) for total in metrics.losses.values())
    assert taken.shape == (STEPS, 20, 2)
    assert abs(np.stack([untrained, taken])).max() <= 1

    with Checkpoints(tmp_path, writable=True) as checkpoints:
        checkpoints.save(Budget(UPDATES, actor.config.budget_unit, UPDATES, UPDATES), weights)
    with Checkpoints(tmp_path) as checkpoints:
        weights = checkpoints.load(UPDATES)
    loaded = Actor(actor.config, spec_of(5), 2)
    assert_array_equal(play(jax.jit(loaded.act), loaded, weights)[0], taken)


@pytest.mark.parametrize("agent", AGENTS)
def test_the_quick_preset_yields_to_the_command_line(train_config, agent):
    paper, quick = (train_config(f"agent={agent}", f"preset={preset}") for preset in ("paper", "quick"))
    assert quick.fresh_budget.limit < paper.fresh_budget.limit == 101_000
    assert quick.agent.batch_size < paper.agent.batch_size == 256
    mixed = train_config(f"agent={agent}", "preset=quick", "agent.batch_size=256")
    assert mixed.agent.batch_size == 256
    assert mixed.agent.learning_rate == quick.agent.learning_rate
