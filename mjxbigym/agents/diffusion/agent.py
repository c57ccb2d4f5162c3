"""The Diffusion Policy agent. It learns to predict the noise on a chunk, and acts with its averaged weights."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxbigym.agents.diffusion.networks import GROUPS, Features, UNet
from mjxbigym.agents.diffusion.schedule import Schedule
from mjxbigym.agents.imitation import ImitationConfig, ImitationState, Imitator
from mjxbigym.errors import UserError, check_within
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params


@dataclass
class DiffusionConfig(ImitationConfig):
    executed: int
    keypoints: int
    state_width: int
    widths: list[int]
    step_width: int
    noise_steps: int
    sampling_steps: int
    noise_draws: int
    gradient_limit: float
    average_decay: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_counts("keypoints", "state_width", "noise_steps", "noise_draws")
        self._check_counts("step_width", least=4)
        self._check_fractions("average_decay")
        self._check_non_negative("gradient_limit")
        check_within("agent.executed", self.executed, 1, self.sequence_length)
        check_within("agent.sampling_steps", self.sampling_steps, 1, self.noise_steps)
        if not self.widths or any(width < 1 or width % GROUPS for width in self.widths):
            raise UserError(f"agent.widths takes multiples of {GROUPS}, not {self.widths}.")
        if self.sequence_length % (unit := 2 ** (len(self.widths) - 1)):
            raise UserError(f"With {len(self.widths)} widths, agent.sequence_length must be a multiple of {unit}.")

    @property
    def horizon(self) -> Horizon:
        return Horizon(self.sequence_length, self.executed)

    def build(self, action_size: int) -> "DiffusionPolicy":
        return DiffusionPolicy(self, action_size)


class DiffusionState(struct.PyTreeNode):
    learning: ImitationState
    average: Params
    updates: jax.Array  # int32 []


class DiffusionPolicy(Imitator):
    def __init__(self, config: DiffusionConfig, action_size: int):
        super().__init__(config, optax.clip_by_global_norm(config.gradient_limit))
        self.config = config
        self._chunk_shape = (config.sequence_length, action_size)
        self.features: Any = Features(config.keypoints, config.state_width)
        self.unet: Any = UNet(tuple(config.widths), config.step_width)
        self.schedule = Schedule(config.noise_steps)

    def init_head(self, maps: jax.Array, state: jax.Array, key: jax.Array) -> Params:
        features_key, unet_key = jax.random.split(key)
        x, features = self.features.init_with_output(features_key, maps, state)
        unet = self.unet.init(unet_key, jnp.zeros((len(x), *self._chunk_shape)), jnp.zeros(len(x)), x)
        return {"features": features, "unet": unet}

    def init(self, observation: Observation, key: jax.Array) -> DiffusionState:
        learning = super().init(observation, key)
        return DiffusionState(learning, learning.params, jnp.int32(0))

    def loss(self, head: Params, maps: jax.Array, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        features = self.features.apply(head["features"], maps, batch.observation.state)
        features, clean = (rows.repeat(self.config.noise_draws, axis=0) for rows in (features, batch.action))
        step_key, noise_key = jax.random.split(key)
        steps = jax.random.randint(step_key, (len(clean),), 0, self.config.noise_steps)
        noise = jax.random.normal(noise_key, clean.shape)
        predicted = self.unet.apply(head["unet"], self.schedule.add_noise(clean, noise, steps), steps, features)
        loss = jnp.mean(jnp.square(predicted - noise))
        return loss, {"noise_loss": loss}

    def update(self, state: DiffusionState, batch: Batch, key: jax.Array) -> tuple[DiffusionState, Metrics]:
        """The average warms up as in the original, so that it forgets the first weights."""
        (learning, metrics) = super().update(state.learning, batch, key)
        updates = state.updates + 1
        rate = jnp.maximum(updates**-0.75, 1 - self.config.average_decay)
        average = optax.incremental_update(learning.params, state.average, rate)
        return DiffusionState(learning, average, updates), metrics

    def policy_params(self, state: DiffusionState) -> Params:
        return state.average | {"frozen": state.learning.frozen}

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        maps = self.see(params["resnet"], params["frozen"], observation.rgb)
        head = params["head"]
        features = self.features.apply(head["features"], maps, observation.state)
        noise = jax.vmap(lambda key: jax.random.normal(key, self._chunk_shape))(keys)

        def predict_noise(chunk: jax.Array, step: jax.Array) -> jax.Array:
            return self.unet.apply(head["unet"], chunk, jnp.full(len(chunk), step), features)

        return self.schedule.sample(predict_noise, noise, self.config.sampling_steps)
