"""The duelling, distributional critic. L is the number of levels, T of steps, and A of action entries."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.encoder import LayerNorm
from mjxbigym.agents.products import Dense, product

_Dense = partial(Dense, use_bias=False, kernel_init=nn.initializers.orthogonal())
Embedding = tuple[jax.Array, jax.Array]  # of an observation, by the value and the advantage stream


class Critic(nn.Module):
    action_size: int
    bins: int
    atoms: int
    hidden_width: int
    feature_width: int

    def setup(self) -> None:
        widths = self.hidden_width, self.feature_width
        self.value = _Stream(*widths, partial(Dense, self.action_size * self.atoms, kernel_init=nn.initializers.zeros))
        self.adv = _Stream(*widths, partial(_CentredHead, self.action_size, self.bins, self.atoms))

    def __call__(self, features: jax.Array, state: jax.Array, centres: jax.Array) -> jax.Array:
        """Logits [B, L, T, A, bins, atoms] along a known path of `centres` [B, L, T, A]."""
        return self.logits(self.embed(features, state), centres, jnp.eye(centres.shape[1]))

    def embed(self, features: jax.Array, state: jax.Array) -> Embedding:
        return self.value.embed(features, state), self.adv.embed(features, state)

    def logits(self, embedding: Embedding, centres: jax.Array, levels: jax.Array) -> jax.Array:
        """`levels` has a one-hot row for each level in `centres`, which may be only some of them."""
        value = self.value(embedding[0], centres, levels).reshape(*centres.shape, 1, self.atoms)
        return value + self.adv(embedding[1], centres, levels)


class _Stream(nn.Module):
    hidden_width: int
    feature_width: int
    make_head: Callable[[], nn.Module]

    def setup(self) -> None:
        self.img = [_Dense(width) for width in (self.hidden_width, self.hidden_width, self.feature_width)]
        self.img_norm = [LayerNorm() for _ in self.img]
        self.prop, self.prop_norm = _Dense(self.feature_width), LayerNorm()
        self.mlp = [_StepInput(self.hidden_width), _Dense(self.hidden_width)]
        self.mlp_norm = [LayerNorm() for _ in self.mlp]
        self.gru = _GRU(self.hidden_width)
        self.head = self.make_head()

    def embed(self, features: jax.Array, state: jax.Array) -> jax.Array:
        for dense, norm, activate in zip(self.img, self.img_norm, (nn.silu, nn.silu, nn.tanh), strict=True):
            features = activate(norm(dense(features)))
        return jnp.concatenate([features, nn.tanh(self.prop_norm(self.prop(state)))], axis=1)

    def __call__(self, embedding: jax.Array, centres: jax.Array, levels: jax.Array) -> jax.Array:
        x = nn.silu(self.mlp_norm[0](self.mlp[0](embedding, centres, levels)))
        return self.head(self.gru(nn.silu(self.mlp_norm[1](self.mlp[1](x)))))


class _StepInput(nn.Module):
    """A dense layer on [embedding, centres, one-hot step, one-hot level], with each part multiplied only once."""

    width: int

    @nn.compact
    def __call__(self, embedding: jax.Array, centres: jax.Array, levels: jax.Array) -> jax.Array:
        ends = np.cumsum([embedding.shape[1], centres.shape[3], centres.shape[2], levels.shape[1]]).tolist()
        kernel = self.param("kernel", nn.initializers.orthogonal(), (ends[-1], self.width))
        of_embedding, of_centres, of_steps, of_levels = jnp.split(kernel, ends[:-1])
        by_place = of_steps + (levels[..., None] * of_levels).sum(1, keepdims=True)
        return product(embedding, of_embedding)[:, None, None] + product(centres, of_centres) + by_place


class _CentredHead(nn.Module):
    """Advantages less their mean over the bins. With centred weights they sum to zero, so the last needs no product."""

    action_size: int
    bins: int
    atoms: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = self.action_size, self.bins, self.atoms

        def centred(name: str, *inputs: int) -> jax.Array:
            weights = self.param(name, nn.initializers.zeros, (*inputs, math.prod(shape))).reshape(*inputs, *shape)
            return (weights - weights.mean(-2, keepdims=True))[..., :-1, :].reshape(*inputs, -1)

        others = product(x, centred("kernel", x.shape[-1])) + centred("bias")
        others = others.reshape(*x.shape[:-1], self.action_size, -1, self.atoms)
        return jnp.concatenate([others, -others.sum(-2, keepdims=True)], axis=-2)


class _GRU(nn.Module):
    """PyTorch's GRU over the steps, from a zero state. Flax's cell has fewer biases and starts differently."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return jax.random.uniform(key, shape, minval=-(self.width**-0.5), maxval=self.width**-0.5)

        wi, wh = (self.param(name, uniform, (self.width, 3 * self.width)) for name in ("wi", "wh"))
        bi, bh = (self.param(name, uniform, (3 * self.width,)) for name in ("bi", "bh"))

        def advance(h: jax.Array | float, from_input: jax.Array, from_state: jax.Array) -> jax.Array:
            (xr, xu, xn), (hr, hu, hn) = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
            reset, update = nn.sigmoid(xr + hr), nn.sigmoid(xu + hu)
            return (1 - update) * nn.tanh(xn + reset * hn) + update * h

        def step(h: jax.Array, from_input: jax.Array) -> tuple[jax.Array, jax.Array]:
            h = advance(h, from_input, product(h, wh) + bh)
            return h, h

        by_step = jnp.moveaxis(x, -2, 0)
        first = advance(0, product(by_step[0], wi) + bi, bh)
        _, later = jax.lax.scan(step, first, product(by_step[1:], wi) + bi)
        return jnp.moveaxis(jnp.concatenate([first[None], later]), 0, -2)
