"""The DEAS agent. A chunk of actions is one decision, and values are learnt from stored chunks, never the actor's."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxbigym.agents.agent import AgentConfig
from mjxbigym.agents.deas.histogram import Histogram
from mjxbigym.agents.deas.networks import Critic, Embedding, Value
from mjxbigym.agents.encoder import check_encoder
from mjxbigym.agents.networks import Perceptron
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params


@dataclass
class DEASConfig(AgentConfig):
    sequence_length: int
    discount: float
    reward_discount: float
    bins: int
    encoder_channels: list[int]
    encoder_stride: int
    feature_width: int
    critic_width: int
    value_width: int
    actor_width: int
    expectile: float
    advantage_scale: float
    weight_limit: float
    actor_weight: float
    learning_rate: float
    target_rate: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoder(self.encoder_channels, self.encoder_stride)
        self._check_counts("sequence_length", "feature_width", "critic_width", "value_width", "actor_width")
        self._check_counts("bins", least=2)
        self._check_fractions("discount", "reward_discount", "expectile", "learning_rate", "target_rate")
        self._check_non_negative("advantage_scale", "weight_limit", "actor_weight")

    @property
    def horizon(self) -> Horizon:
        chunk = self.sequence_length
        return Horizon(chunk, chunk, backup=chunk, discount=self.discount, reward_discount=self.reward_discount)

    def build(self, action_size: int) -> "DEAS":
        return DEAS(self, action_size)


class DEASState(struct.PyTreeNode):
    params: Params  # "embedding", "critic", "value" and "actor"
    target_critic: Params  # it reads the online embedding
    optimizer: optax.OptState


class DEAS:
    def __init__(self, config: DEASConfig, action_size: int):
        self.config = config
        self.embedding: Any = Embedding(tuple(config.encoder_channels), config.encoder_stride, config.feature_width)
        self.critic: Any = Critic(config.critic_width, config.bins)
        self.value: Any = Value(config.value_width, config.bins)
        self.actor: Any = Perceptron(config.actor_width, config.sequence_length * action_size)
        self.optimizer = optax.adam(config.learning_rate)
        self.histogram = Histogram(config.bins)

    def init(self, observation: Observation, key: jax.Array) -> DEASState:
        embedding_key, actor_key, critic_key, value_key = jax.random.split(key, 4)
        x, embedding = self.embedding.init_with_output(embedding_key, observation)
        actor = self.actor.init(actor_key, x)
        critic = self.critic.init(critic_key, x, self.chunk(actor, x))
        params = {"embedding": embedding, "critic": critic, "value": self.value.init(value_key, x), "actor": actor}
        return DEASState(params, critic, self.optimizer.init(params))

    def policy_params(self, state: DEASState) -> Params:
        return {name: state.params[name] for name in ("embedding", "actor")}

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        return self.chunk(params["actor"], self.embedding.apply(params["embedding"], observation))

    def update(self, state: DEASState, batch: Batch, key: jax.Array) -> tuple[DEASState, Metrics]:
        gradients, metrics = self.gradients(state, batch)
        return self.apply_gradients(state, gradients), metrics

    def gradients(self, state: DEASState, batch: Batch) -> tuple[Params, Metrics]:
        target = self.target(state.params, batch)
        return jax.grad(self.loss, has_aux=True)(state.params, state.target_critic, batch, target)

    def target(self, params: Params, batch: Batch) -> jax.Array:
        """Of the critic, [B]: the chunk's rewards, and the online value of where it ends."""
        after = self.embedding.apply(params["embedding"], batch.next_observation)
        return batch.reward + batch.discount * self.histogram.mean(self.value.apply(params["value"], after))

    def loss(self, params: Params, target_critic: Params, batch: Batch, target: jax.Array) -> tuple[jax.Array, Metrics]:
        """All three losses read one embedding, and all three train it."""
        config = self.config
        x = self.embedding.apply(params["embedding"], batch.observation)
        q_logits = self.critic.apply(params["critic"], x, batch.action)
        critic_loss = optax.softmax_cross_entropy(q_logits, self.histogram.hl_gauss(target)[:, None]).mean()

        # Expectile regression (Kostrikov et al., 2022), towards the whole distribution of the lower target head.
        both = self.critic.apply(target_critic, jax.lax.stop_gradient(x), batch.action)
        lower = both[jnp.arange(len(x)), self.histogram.mean(both).argmin(1)]
        v_logits = self.value.apply(params["value"], x)
        v = self.histogram.mean(v_logits)
        advantage = jax.lax.stop_gradient(self.histogram.mean(lower) - v)
        lean = jnp.where(advantage >= 0, config.expectile, 1 - config.expectile)
        value_loss = jnp.mean(lean * optax.softmax_cross_entropy(v_logits, jax.nn.softmax(lower)))

        # Advantage-weighted regression (Peng et al., 2019).
        weight = jnp.minimum(jnp.exp(config.advantage_scale * advantage), config.weight_limit)
        actor_loss = jnp.mean(weight[:, None, None] * jnp.square(self.chunk(params["actor"], x) - batch.action))

        metrics = {"critic_loss": critic_loss, "value_loss": value_loss, "actor_loss": actor_loss, "value": v.mean()}
        return critic_loss + value_loss + config.actor_weight * actor_loss, metrics

    def apply_gradients(self, state: DEASState, gradients: Params) -> DEASState:
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        target_critic = optax.incremental_update(params["critic"], state.target_critic, self.config.target_rate)
        return DEASState(params, target_critic, optimizer)

    def chunk(self, actor: Params, embedding: jax.Array) -> jax.Array:
        return jnp.tanh(self.actor.apply(actor, embedding)).reshape(len(embedding), self.config.sequence_length, -1)
