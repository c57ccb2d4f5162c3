"""The ACT agent: a conditional VAE over chunks, which acts with its latent at zero."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.agents.act.networks import Policy, StyleEncoder
from mjxbigym.agents.act.transformer import Layer
from mjxbigym.agents.imitation import ImitationConfig, ImitationState, Imitator
from mjxbigym.errors import UserError
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params


@dataclass
class ACTConfig(ImitationConfig):
    ensemble_gain: float
    token_patch: int
    width: int
    heads: int
    hidden_width: int
    encoder_layers: int
    decoder_layers: int
    latent_size: int
    dropout: float
    kl_weight: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_counts(
            "token_patch", "width", "heads", "hidden_width", "encoder_layers", "decoder_layers", "latent_size"
        )
        self._check_fractions("dropout")
        self._check_non_negative("kl_weight", "ensemble_gain")
        if self.width % 4 or self.width % self.heads:
            raise UserError(f"agent.width must be a multiple of 4 and of agent.heads={self.heads}, not {self.width}.")

    @property
    def horizon(self) -> Horizon:
        return Horizon(planned=self.sequence_length, ensemble_gain=self.ensemble_gain)

    def build(self, action_size: int) -> "ACT":
        return ACT(self, action_size)


class ACT(Imitator):
    def __init__(self, config: ACTConfig, action_size: int):
        super().__init__(config)
        self.config = config
        self._chunk_shape = (config.sequence_length, action_size)
        layer = partial(Layer, config.heads, config.hidden_width, config.dropout)
        self.style: Any = StyleEncoder(layer, config.encoder_layers, config.width, config.latent_size)
        self.policy: Any = Policy(
            layer, config.encoder_layers, config.decoder_layers, config.width, config.token_patch, self._chunk_shape
        )

    def init_head(self, maps: jax.Array, state: jax.Array, key: jax.Array) -> Params:
        policy_key, style_key = jax.random.split(key)
        z = jnp.zeros((len(state), self.config.latent_size))
        chunk, policy = self.policy.init_with_output(policy_key, maps, state, z)
        return {"policy": policy, "style": self.style.init(style_key, state, chunk, jnp.ones(chunk.shape[:2], bool))}

    def loss(self, head: Params, maps: jax.Array, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        (style_key, z_key, policy_key) = jax.random.split(key, 3)
        state = batch.observation.state
        mean, log_variance = self.style.apply(
            head["style"], state, batch.action, batch.valid, rngs={"dropout": style_key}
        )
        z = mean + jnp.exp(log_variance / 2) * jax.random.normal(z_key, mean.shape)
        chunk = self.policy.apply(head["policy"], maps, state, z, rngs={"dropout": policy_key})
        l1 = jnp.mean(abs(chunk - batch.action) * batch.valid[..., None])
        kl = jnp.mean(-0.5 * (1 + log_variance - mean**2 - jnp.exp(log_variance)).sum(1))
        return l1 + self.config.kl_weight * kl, {"l1_loss": l1, "kl": kl}

    def policy_params(self, state: ImitationState) -> Params:
        return {"resnet": state.params["resnet"], "frozen": state.frozen, "policy": state.params["head"]["policy"]}

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        maps = self.see(params["resnet"], params["frozen"], observation.rgb)
        z = jnp.zeros((len(keys), self.config.latent_size))
        return jnp.clip(self.policy.apply(params["policy"], maps, observation.state, z), -1, 1)
