"""The duelling, distributional critic. L is the number of levels, T of steps, and A of action entries."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.cqn_as.gru import GRUWeights, run_grus
from mjxbigym.agents.cqn_as.losses import Logits
from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.agents.products import Dense, as_activation, product
from mjxbigym.runtime.hardware import on_cpu

_Dense = partial(Dense, use_bias=False, kernel_init=nn.initializers.orthogonal())
_NEVER = -1e9  # a logit
Embedding = tuple[jax.Array, jax.Array]  # of an observation, by the value and the advantage stream


class Critic(nn.Module):
    action_size: int
    bins: int
    atoms: int
    hidden_width: int
    feature_width: int

    def setup(self) -> None:
        widths = self.hidden_width, self.feature_width
        self.value = _Stream(*widths, partial(_Head, self.action_size, 1, self.atoms))
        self.adv = _Stream(*widths, partial(_Head, self.action_size, self.bins, self.atoms))

    def __call__(self, features: jax.Array, state: jax.Array, centres: jax.Array) -> Logits:
        """The logits along a known path of `centres` [B, L, T, A]."""
        return self.logits(self.embed(features, state), centres, jnp.eye(centres.shape[1]))

    def embed(self, features: jax.Array, state: jax.Array) -> Embedding:
        return self.value.embed(features, state), self.adv.embed(features, state)

    def logits(self, embedding: Embedding, centres: jax.Array, levels: jax.Array) -> Logits:
        """`levels` has a one-hot row for each level in `centres`, which may be only some of them."""
        by_step = jnp.moveaxis(centres, 2, 0)
        inputs = jnp.stack([self.value(embedding[0], by_step, levels), self.adv(embedding[1], by_step, levels)])
        weights = jax.tree.map(lambda *both: jnp.stack(both), self.value.gru(), self.adv.gru())
        states = run_grus(inputs.reshape(2, len(by_step), -1, self.hidden_width), weights).reshape(inputs.shape)
        value, advantage = (jnp.moveaxis(state, 0, 2) for state in states)
        return Logits(self.value.head(value), self.adv.head(advantage))


class _Stream(nn.Module):
    hidden_width: int
    feature_width: int
    make_head: Callable[[], nn.Module]

    def setup(self) -> None:
        self.img = [_Dense(width) for width in (self.hidden_width, self.hidden_width, self.feature_width)]
        self.img_norm = [LayerNorm(then) for then in (nn.silu, nn.silu, nn.tanh)]
        self.prop = _Dense(self.feature_width)
        self.prop_norm = LayerNorm(nn.tanh)
        self.mlp = [_StepInput(self.hidden_width), _Dense(self.hidden_width)]
        self.mlp_norm = [LayerNorm(nn.silu) for _ in self.mlp]
        self.gru = GRUWeights(self.hidden_width)
        self.head = self.make_head()

    def embed(self, features: jax.Array, state: jax.Array) -> jax.Array:
        for dense, norm in zip(self.img, self.img_norm, strict=True):
            features = norm(dense(features))
        return jnp.concatenate([features, self.prop_norm(self.prop(state))], axis=1)

    def __call__(self, embedding: jax.Array, centres: jax.Array, levels: jax.Array) -> jax.Array:
        """The input [T, B, L, width] of the stream's GRU. Here the steps come first, in `centres` too."""
        x = self.mlp_norm[0](self.mlp[0](embedding, centres, levels))
        return self.mlp_norm[1](self.mlp[1](x))


class _StepInput(nn.Module):
    """A dense layer on [embedding, centres, one-hot step, one-hot level], with each part multiplied only once."""

    width: int

    @nn.compact
    def __call__(self, embedding: jax.Array, centres: jax.Array, levels: jax.Array) -> jax.Array:
        ends = np.cumsum([embedding.shape[1], centres.shape[3], len(centres), levels.shape[1]]).tolist()
        kernel = self.param("kernel", nn.initializers.orthogonal(), (ends[-1], self.width))
        of_embedding, of_centres, of_steps, of_levels = jnp.split(kernel, ends[:-1])
        by_place = of_steps[:, None, None] + (levels[..., None] * of_levels).sum(1)
        return as_activation(product(embedding, of_embedding)[:, None] + by_place + product(centres, of_centres))


class _Head(nn.Module):
    """Logits [..., A, bins, atoms]. With several bins they are advantages, less their mean over the bins.

    A GPU's fast products need rows of a multiple of 16 bytes, so there atoms of zero probability fill up each row.
    """

    action_size: int
    bins: int
    atoms: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = self.action_size, self.bins, self.atoms
        kernel = self.param("kernel", nn.initializers.zeros, (x.shape[-1], math.prod(shape))).reshape(-1, *shape)
        bias = self.param("bias", nn.initializers.zeros, (math.prod(shape),)).reshape(1, *shape)
        if self.bins > 1:  # centring the weights spares a pass over the logits
            kernel, bias = (weights - weights.mean(-2, keepdims=True) for weights in (kernel, bias))
        spare = 0 if on_cpu() else -self.atoms % (16 // x.dtype.itemsize)
        padding = [(0, 0)] * 3 + [(0, spare)]
        kernel = jnp.pad(kernel, padding).reshape(len(kernel), -1)
        bias = jnp.pad(bias, padding, constant_values=_NEVER).ravel()
        # Without the barrier, XLA writes out the value for every bin, for the advantage's product to be added to.
        logits = jax.lax.optimization_barrier(product(x, kernel, bias))
        return logits.reshape(*x.shape[:-1], self.action_size, self.bins, -1)
