"""The DrQ-v2+ agent: a deterministic actor, held close to the demonstrations, and a twin critic over atoms."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.agents.drqv2.networks import Critic, Policy
from mjxbigym.agents.encoder import Encoder, check_encoder
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params

_ACTION_LIMIT = 1 - 1e-6


@dataclass
class DrQV2Config(OnlineAgentConfig):
    discount: float
    atoms: int
    value_limit: float
    encoder_channels: list[int]
    encoder_stride: int
    hidden_width: int
    feature_width: int
    smoothing_noise: float
    smoothing_clip: float
    cloning_weight: float
    learning_rate: float
    weight_decay: float
    target_interval: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoder(self.encoder_channels, self.encoder_stride)
        self._check_counts("hidden_width", "feature_width", "target_interval")
        self._check_counts("atoms", least=2)
        self._check_fractions("discount", "smoothing_noise", "smoothing_clip", "learning_rate")
        self._check_positive("value_limit")
        self._check_non_negative("cloning_weight", "weight_decay")

    @property
    def horizon(self) -> Horizon:
        return Horizon(discount=self.discount)

    def build(self, action_size: int) -> "DrQV2":
        return DrQV2(self, action_size)


class Trained(struct.PyTreeNode):
    """Weights, and the state of their optimiser."""

    params: Params
    optimizer: optax.OptState


class DrQV2State(struct.PyTreeNode):
    value: Trained  # "encoder" and "critic"; only the critic's loss trains the encoder
    actor: Trained
    target_critic: Params  # there is no target encoder and no target actor
    updates: jax.Array  # int32 []


class DrQV2:
    def __init__(self, config: DrQV2Config, action_size: int):
        self.config = config
        self.encoder: Any = Encoder(tuple(config.encoder_channels), config.encoder_stride)
        self.actor: Any = Policy(action_size, config.hidden_width, config.feature_width)
        self.critic: Any = Critic(config.atoms, config.hidden_width, config.feature_width)
        self.optimizer = optax.adamw(config.learning_rate, weight_decay=config.weight_decay)
        self.support = jnp.linspace(-config.value_limit, config.value_limit, config.atoms)

    def init(self, observation: Observation, key: jax.Array) -> DrQV2State:
        encoder_key, actor_key, critic_key = jax.random.split(key, 3)
        features, encoder = self.encoder.init_with_output(encoder_key, observation.pixels)
        action, actor = self.actor.init_with_output(actor_key, features, observation.state)
        critic = self.critic.init(critic_key, features, observation.state, action)
        value = {"encoder": encoder, "critic": critic}
        return DrQV2State(
            Trained(value, self.optimizer.init(value)), Trained(actor, self.optimizer.init(actor)), critic, jnp.int32(0)
        )

    def policy_params(self, state: DrQV2State) -> Params:
        return {"encoder": state.value.params["encoder"], "actor": state.actor.params}

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        features = self.encoder.apply(params["encoder"], observation.pixels)
        return self.actor.apply(params["actor"], features, observation.state)[:, None]

    def update(self, state: DrQV2State, batch: Batch, key: jax.Array) -> tuple[DrQV2State, Metrics]:
        """The critic steps first. The actor then climbs the new critic, on the features from before that step."""
        target_noise, actor_noise = jax.random.normal(key, (2, *batch.action[:, 0].shape))
        gradients, (features, critic_metrics) = jax.grad(self.critic_loss, has_aux=True)(
            state.value.params, batch, self.target(state, batch, target_noise)
        )
        value = self.step(state.value, gradients)
        critic = value.params["critic"]
        gradients, actor_metrics = jax.grad(self.actor_loss, has_aux=True)(
            state.actor.params, critic, features, batch, actor_noise
        )
        updates = state.updates + 1
        # A branch, as in `optax.periodic_update`, would make the host wait for the GPU at every update.
        target_critic = optax.tree.where(updates % self.config.target_interval == 0, critic, state.target_critic)
        state = DrQV2State(value, self.step(state.actor, gradients), target_critic, updates)
        return state, {**critic_metrics, **actor_metrics}

    def target(self, state: DrQV2State, batch: Batch, noise: jax.Array) -> jax.Array:
        """Clipped double Q-learning (Fujimoto et al., 2018): a value [B], not a distribution."""
        after = batch.next_observation
        features = self.encoder.apply(state.value.params["encoder"], after.pixels)
        action = self.smooth(self.actor.apply(state.actor.params, features, after.state), noise)
        q = self.expected(self.critic.apply(state.target_critic, features, after.state, action))
        return batch.reward + batch.discount * q.min(1)

    def critic_loss(
        self, params: Params, batch: Batch, target: jax.Array
    ) -> tuple[jax.Array, tuple[jax.Array, Metrics]]:
        features = self.encoder.apply(params["encoder"], batch.observation.pixels)
        logits = self.critic.apply(params["critic"], features, batch.observation.state, batch.action[:, 0])
        loss = optax.softmax_cross_entropy(logits, self.two_hot(target)[:, None]).sum(1).mean()
        return loss, (features, {"critic_loss": loss, "q": self.expected(logits).mean()})

    def actor_loss(
        self, params: Params, critic: Params, features: jax.Array, batch: Batch, noise: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        action = self.actor.apply(params, features, batch.observation.state)
        q = self.expected(self.critic.apply(critic, features, batch.observation.state, self.smooth(action, noise)))
        errors = jnp.square(action - batch.action[:, 0]).sum(1)
        cloning = jnp.sum(batch.demo * errors) / jnp.maximum(batch.demo.sum(), 1)
        loss = self.config.cloning_weight * cloning - q.min(1).mean()
        return loss, {"actor_loss": loss, "cloning_loss": cloning}

    def step(self, trained: Trained, gradients: Params) -> Trained:
        updates, optimizer = self.optimizer.update(gradients, trained.optimizer, trained.params)
        return Trained(optax.apply_updates(trained.params, updates), optimizer)

    def smooth(self, action: jax.Array, noise: jax.Array) -> jax.Array:
        """Add scaled and clipped `noise`. The result is clamped to the actions' range, but its gradient is not."""
        limit = self.config.smoothing_clip
        noisy = action + jnp.clip(self.config.smoothing_noise * noise, -limit, limit)
        return noisy + jax.lax.stop_gradient(jnp.clip(noisy, -_ACTION_LIMIT, _ACTION_LIMIT) - noisy)

    def two_hot(self, value: jax.Array) -> jax.Array:
        """The distribution on the two atoms round each `value` [B] whose mean is that value."""
        limit, atoms = self.config.value_limit, self.config.atoms
        position = (jnp.clip(value, -limit, limit) + limit) / (2 * limit) * (atoms - 1)
        return jnp.maximum(1 - abs(position[:, None] - jnp.arange(atoms)), 0)

    def expected(self, logits: jax.Array) -> jax.Array:
        return (jax.nn.softmax(logits) * self.support).sum(-1)
