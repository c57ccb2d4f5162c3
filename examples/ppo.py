"""PPO (Schulman et al., 2017) in one jitted scan. It learns `reach_target_single` from state, with a reward of its own.

    python examples/ppo.py

The policy sees the privileged state, so its score is not a benchmark result.
"""

import dataclasses
import sys
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

import mjxbigym
from mjxbigym.protocol import EVALUATION_SEEDS, Outcome

TASK = mjxbigym.TASKS["reach_target_single"]
NUM_ENVS = 64
ROLLOUT_STEPS = 64
ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
EPOCHS = 8
MINIBATCHES = 8
DISCOUNT = 0.97
GAE_LAMBDA = 0.9
CLIP = 0.2
SETTINGS = {"cameras": "none", "privileged": True}

# The policy moves the base and the left arm, in these units around standing still. All else stays as it is.
SLOTS = np.array([0, 1, 3, *range(4, 11)])
SCALES = np.array([0.3, 0.2, 0.3, *[0.6] * 7])
STANDING = np.array([0, 0, 0.74, *[0] * 15, 0.6, 0.6])

vec = mjxbigym.make_autoreset(dataclasses.replace(TASK, time_limit=300), NUM_ENVS, **SETTINGS)
HAND, SPHERE = (vec.env.privileged_names.index(f"{name}.x") for name in ("left_hand", "red/sphere"))


class Sample(NamedTuple):
    obs: jax.Array
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    value_target: jax.Array


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, obs: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        def mlp(size: int, scale: float) -> jax.Array:
            hidden = nn.tanh(nn.Dense(128)(nn.tanh(nn.Dense(128)(obs))))
            return nn.Dense(size, kernel_init=nn.initializers.orthogonal(scale))(hidden)

        log_std = self.param("log_std", nn.initializers.constant(-0.7), len(SLOTS))
        return mlp(len(SLOTS), 0.01), jnp.exp(log_std), mlp(1, 1.0)[..., 0]


network = ActorCritic()
optimizer = optax.chain(
    optax.clip_by_global_norm(0.5), optax.adam(optax.linear_schedule(7e-4, 0, ITERATIONS * EPOCHS * MINIBATCHES))
)


def offset(state: Any) -> jax.Array:
    """Return the vector from the left hand to the sphere, in metres."""
    poses = vec.env.privileged(state)
    return poses[:, SPHERE : SPHERE + 3] - poses[:, HAND : HAND + 3]


def observe(state: Any) -> jax.Array:
    return jnp.arcsinh(jnp.concatenate([vec.env.observe(state).state, 20 * offset(state)], axis=1))


def dense_reward(state: Any) -> jax.Array:
    """It is never positive, so a success, which ends the episode, is always welcome."""
    distance = jnp.linalg.norm(offset(state), axis=1)
    return (1 - DISCOUNT) * (jnp.exp(-distance / 0.05) - 1 - 4 * distance)


def env_action(action: jax.Array) -> jax.Array:
    return vec.env.normalize_action(jnp.tile(STANDING, (len(action), 1)).at[:, SLOTS].add(SCALES * action))


def log_prob(action: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
    return jax.scipy.stats.norm.logpdf(action, mean, std).sum(-1)


def collect(params: Any, state: Any, key: jax.Array) -> tuple[Any, Sample, jax.Array]:
    """Play a rollout. Returns the last state, the samples, and the outcome after each step."""

    def step(state: Any, key: jax.Array) -> tuple[Any, Any]:
        obs = observe(state.env)
        mean, std, value = network.apply(params, obs)
        action = mean + std * jax.random.normal(key, mean.shape)
        state = vec.step(state, env_action(action))
        final = state.final  # before any restart, so a time-out bootstraps from its own last state
        next_value = network.apply(params, observe(final))[2] * ~final.terminated
        td_error = dense_reward(final) + DISCOUNT * next_value - value
        return state, (obs, action, log_prob(action, mean, std), value, td_error, final.outcome)

    def accumulate(advantage: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        td_error, outcome = step
        advantage = td_error + DISCOUNT * GAE_LAMBDA * (outcome == Outcome.RUNNING) * advantage
        return advantage, advantage

    state, steps = jax.lax.scan(step, state, jax.random.split(key, ROLLOUT_STEPS))
    obs, action, log_probs, value, td_error, outcome = steps
    _, advantage = jax.lax.scan(accumulate, jnp.zeros(NUM_ENVS), (td_error, outcome), reverse=True)
    samples = Sample(obs, action, log_probs, jax.nn.standardize(advantage, axis=(0, 1)), value + advantage)
    return state, jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), samples), outcome


def loss(params: Any, batch: Sample) -> jax.Array:
    mean, std, value = network.apply(params, batch.obs)
    ratio = jnp.exp(log_prob(batch.action, mean, std) - batch.log_prob)
    surrogate = jnp.minimum(ratio * batch.advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * batch.advantage)
    return jnp.mean((value - batch.value_target) ** 2 - surrogate)


def iterate(carry: Any, number: jax.Array) -> tuple[Any, None]:
    params, opt_state, state, key = carry
    key, collect_key, shuffle_key = jax.random.split(key, 3)
    state, samples, outcome = collect(params, state, collect_key)

    def update(carry: Any, rows: jax.Array) -> tuple[Any, None]:
        params, opt_state = carry
        gradient = jax.grad(loss)(params, jax.tree.map(lambda field: field[rows], samples))
        change, opt_state = optimizer.update(gradient, opt_state)
        return (optax.apply_updates(params, change), opt_state), None

    rows = jax.random.permutation(shuffle_key, jnp.tile(jnp.arange(len(samples.obs)), (EPOCHS, 1)), 1, independent=True)
    (params, opt_state), _ = jax.lax.scan(update, (params, opt_state), rows.reshape(EPOCHS * MINIBATCHES, -1))
    distance = jnp.linalg.norm(offset(state.env), axis=1).mean()
    counts = (outcome == Outcome.SUCCESS).sum(), (outcome != Outcome.RUNNING).sum()
    jax.debug.print("Iteration {}: {:.3f} m from the sphere, and {} of {} episodes won.", number, distance, *counts)
    return (params, opt_state, state, key), None


@jax.jit
def train(key: jax.Array) -> Any:
    key, reset_key, init_key = jax.random.split(key, 3)
    state = vec.reset(reset_key)
    params = network.init(init_key, observe(state.env))
    (params, *_), _ = jax.lax.scan(iterate, (params, optimizer.init(params), state, key), jnp.arange(ITERATIONS) + 1)
    return params


def success_rate(params: Any, episodes: int = 100) -> float:
    """Play the mean action on the evaluation seeds, by the task's own rules."""
    env = mjxbigym.make(TASK, episodes, **SETTINGS)

    def step(state: Any) -> Any:
        return env.step(state, env_action(network.apply(params, observe(state))[0]))

    end = jax.lax.while_loop(lambda state: ~state.done.all(), step, env.reset(EVALUATION_SEEDS[:episodes]))
    return float(jnp.mean(end.outcome == Outcome.SUCCESS))


if __name__ == "__main__":
    started = time.monotonic()
    params = jax.block_until_ready(train(jax.random.key(0)))
    print(f"Trained on {ITERATIONS * ROLLOUT_STEPS * NUM_ENVS:,} steps in {time.monotonic() - started:.0f} s.")
    print(f"Success on the evaluation seeds: {success_rate(params):.0%}")
