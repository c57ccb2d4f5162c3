"""The embedding of an observation, and the critic and the value that read it."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.encoder import Encoder
from mjxbigym.agents.networks import Trunk
from mjxbigym.agents.normalisation import Activation, LayerNorm
from mjxbigym.agents.products import Dense
from mjxbigym.types import Observation

_DEPTH = 4  # layers of a critic, and residual blocks of the value
_exact_gelu = partial(nn.gelu, approximate=False)


class Embedding(nn.Module):
    channels: Sequence[int]
    first_stride: int
    feature_width: int

    @nn.compact
    def __call__(self, observation: Observation) -> jax.Array:
        features = Encoder(self.channels, self.first_stride, name="encoder")(observation.pixels)
        return Trunk(self.feature_width, name="trunk")(features, observation.state)


class Critic(nn.Module):
    width: int
    bins: int

    @nn.compact
    def __call__(self, embedding: jax.Array, chunk: jax.Array) -> jax.Array:
        """Return both heads' logits [B, 2, bins] for a `chunk` [B, T, A] of actions."""
        x = jnp.concatenate([embedding, chunk.reshape(len(chunk), -1)], axis=1)
        return jnp.stack([_CriticHead(self.width, self.bins, name=head)(x) for head in ("q1", "q2")], axis=1)


class Value(nn.Module):
    width: int
    bins: int

    @nn.compact
    def __call__(self, embedding: jax.Array) -> jax.Array:
        """Logits [B, bins]."""
        x = LayerNorm(nn.relu, name="input_norm")(_dense(embedding, self.width, "input"))
        for block in range(_DEPTH):
            x = _Residual(name=f"block{block}")(x)
        return _dense(x, self.bins, "head").astype(jnp.float32)


class _CriticHead(nn.Module):
    width: int
    bins: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in range(_DEPTH):
            x = _normalised_dense(x, self.width, layer, _exact_gelu)
        return _dense(x, self.bins, "head").astype(jnp.float32)


class _Residual(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = x
        for layer in range(2):
            hidden = _normalised_dense(hidden, x.shape[1], layer, nn.relu)
        return x + _normalised_dense(hidden, x.shape[1], 2, jax.nn.identity)


def _normalised_dense(x: jax.Array, width: int, layer: int, then: Activation) -> jax.Array:
    return LayerNorm(then, name=f"norm{layer}")(_dense(x, width, f"mlp{layer}"))


def _dense(x: jax.Array, width: int, name: str) -> jax.Array:
    """Weights and biases start as in PyTorch."""
    bound = x.shape[1] ** -0.5

    def uniform(key: jax.Array, shape: Sequence[int], dtype: jnp.dtype = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return Dense(width, kernel_init=uniform, bias_init=uniform, name=name)(x)
