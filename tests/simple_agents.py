"""Agents too simple to take any time. They are defined outside the package, as a user's own would be."""

import dataclasses

import jax
import jax.numpy as jnp

from mjxbigym.agents.agent import AgentConfig, OnlineAgentConfig
from mjxbigym.env import actions
from mjxbigym.policies.actor import Actor
from mjxbigym.types import Horizon, Normalizer, ObservationSpec


@dataclasses.dataclass
class Counting(AgentConfig):
    """Stands still, and counts its updates. Its loss turns to NaN after `diverges_after` of them."""

    diverges_after: int

    @property
    def horizon(self):
        return Horizon(planned=3)

    def build(self, action_size):
        return self

    def init(self, observation, key):
        return {"updates": jnp.zeros(())}

    def update(self, state, batch, key):
        loss = jnp.where(state["updates"] < self.diverges_after, batch.next_observation.state.mean(), jnp.nan)
        metrics = {"loss": loss, "brightness": batch.observation.rgb.mean(), "failures": (~batch.demo).mean()}
        return {"updates": state["updates"] + 1}, metrics

    def policy_params(self, state):
        return state

    def plan(self, params, observation, keys):
        standing = actions.normalize(actions.standing_action(20), *actions.action_ranges(False))
        return jnp.broadcast_to(standing, (len(keys), 3, 20))


@dataclasses.dataclass
class OnlineCounting(Counting, OnlineAgentConfig):
    pass


@dataclasses.dataclass
class Absorbing(OnlineCounting):
    """Its weights are a running hash of all that it has been given, and its actions depend on them."""

    def init(self, observation, key):
        return super().init(observation, key) | {"hash": jax.random.bits(key)}

    def update(self, state, batch, key):
        counted, metrics = super().update(state, batch, key)
        words = [jax.lax.bitcast_convert_type(jnp.float32(leaf), jnp.uint32) for leaf in jax.tree.leaves(batch)]
        return counted | {"hash": 31 * state["hash"] + sum(w.sum() for w in words) + jax.random.bits(key)}, metrics

    def plan(self, params, observation, keys):
        return super().plan(params, observation, keys) + params["hash"] % 100 / 1e4


@dataclasses.dataclass
class Summing(OnlineCounting):
    """Like `Absorbing`, but with a sum for the hash, so that a difference in rounding stays small."""

    def init(self, observation, key):
        return super().init(observation, key) | {"sum": jax.random.uniform(key)}

    def update(self, state, batch, key):
        counted, metrics = super().update(state, batch, key)
        taken_in = sum(part.mean() for part in (batch.action, batch.observation.state, batch.discount, batch.demo))
        return counted | {"sum": state["sum"] + taken_in + jax.random.normal(key)}, metrics

    def plan(self, params, observation, keys):
        return super().plan(params, observation, keys) + 0.05 * jnp.sin(params["sum"] / 10)


def counting(train_config, schema=OnlineCounting, diverges_after=10**6):
    values = vars(train_config(batch_size=2, demo_batch_size=1).agent) | {"diverges_after": diverges_after}
    return schema(**{field.name: values[field.name] for field in dataclasses.fields(schema)})


def spec_of(state_size):
    """Three cameras of the usual size, and a state of this size."""
    return ObservationSpec(state_size, 3, (84, 84))


def unit_normalizer(state_size, action_size):
    return Normalizer(jnp.zeros(state_size), jnp.ones(state_size), -jnp.ones(action_size), jnp.ones(action_size))


def actor_of(agent, config, state_size, action_size):
    """An actor with these settings, around a stand-in for their agent."""
    actor = Actor(config, spec_of(state_size), action_size)
    actor.agent = agent
    return actor
