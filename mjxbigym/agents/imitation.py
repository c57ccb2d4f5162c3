"""What ACT and Diffusion Policy share: a pretrained ResNet that learns at a rate of its own, under a head."""

import abc
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxbigym.agents import resnet
from mjxbigym.agents.agent import AgentConfig
from mjxbigym.agents.microbatches import accumulate_gradients
from mjxbigym.errors import UserError, check_within
from mjxbigym.types import Batch, Metrics, Observation, Params


@dataclass
class ImitationConfig(AgentConfig):
    sequence_length: int
    weights: str
    resnet_stages: int
    image_pool: int
    learning_rate: float
    resnet_learning_rate: float
    weight_decay: float
    samples_per_pass: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_counts("sequence_length", "image_pool", "samples_per_pass")
        self._check_fractions("learning_rate", "resnet_learning_rate")
        self._check_non_negative("weight_decay")
        check_within("agent.resnet_stages", self.resnet_stages, 0, resnet.STAGES)

    def check_observation(self, cameras: int, image_shape: tuple[int, int], depth: bool) -> None:
        if depth or not cameras:
            raise UserError(f"{self.name} sees through a ResNet for RGB, so it needs a camera and takes no depth.")
        for side in image_shape:
            if side % self.image_pool:
                raise UserError(f"agent.image_pool must divide {side}, which {self.image_pool} does not.")

    def check_data(self, fetch: bool) -> None:
        if fetch or self.weights != "imagenet":
            resnet.locate_weights(self.weights)

    def files(self) -> dict[str, Path]:
        path = None if self.weights == "imagenet" else resnet.locate_weights(self.weights)
        return {} if path is None else {"agent.weights": path}


class ImitationState(struct.PyTreeNode):
    params: Params  # "resnet" and "head"
    frozen: Params  # the ResNet's normalisation
    optimizer: optax.OptState


class Imitator(abc.ABC):
    """A subclass gives the head: its first weights, and its loss."""

    def __init__(self, config: ImitationConfig, *before: optax.GradientTransformation):
        self._shared = config
        self.resnet: Any = resnet.ResNet18(config.resnet_stages, config.image_pool)
        rates = {"resnet": config.resnet_learning_rate, "head": config.learning_rate}
        by_part = {part: optax.adamw(rate, weight_decay=config.weight_decay) for part, rate in rates.items()}
        self.optimizer = optax.chain(*before, optax.partition(by_part, {part: part for part in rates}))

    @abc.abstractmethod
    def init_head(self, maps: jax.Array, state: jax.Array, key: jax.Array) -> Params: ...

    @abc.abstractmethod
    def loss(self, head: Params, maps: jax.Array, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        """A mean over the samples of `batch`."""

    def init(self, observation: Observation, key: jax.Array) -> Any:
        resnet_key, head_key = jax.random.split(key)
        variables = self.resnet.init(resnet_key, observation.rgb[:, 0, ..., :3])
        if (path := resnet.locate_weights(self._shared.weights)) is not None:
            variables = resnet.with_weights(variables, path)
        maps = self.see(variables["params"], variables["frozen"], observation.rgb)
        params = {"resnet": variables["params"], "head": self.init_head(maps, observation.state, head_key)}
        return ImitationState(params, variables["frozen"], self.optimizer.init(params))

    def see(self, kernels: Params, frozen: Params, rgb: jax.Array) -> jax.Array:
        """Each frame of each view goes through the one ResNet: [B, camera, H, W, 3F] to [B, camera, F, h, w, C]."""
        frames = jnp.moveaxis(rgb.reshape(*rgb.shape[:-1], -1, 3), -2, 2)
        maps = self.resnet.apply({"params": kernels, "frozen": frozen}, frames.reshape(-1, *frames.shape[3:]))
        return maps.reshape(*frames.shape[:3], *maps.shape[1:])

    def update(self, state: Any, batch: Batch, key: jax.Array) -> tuple[Any, Metrics]:
        samples = len(batch.action)

        def share(params: Params, part: Batch, keys: jax.Array) -> tuple[jax.Array, Metrics]:
            maps = self.see(params["resnet"], state.frozen, part.observation.rgb)
            return optax.tree.scale(len(keys) / samples, self.loss(params["head"], maps, part, keys[0]))

        gradients, metrics = accumulate_gradients(
            lambda rows: jax.grad(share, has_aux=True)(state.params, *rows),
            (batch.replace(next_observation=None), jax.random.split(key, samples)),
            self._shared.samples_per_pass,
        )
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        return state.replace(params=optax.apply_updates(state.params, updates), optimizer=optimizer), metrics
