"""The duelling, distributional critic. L is the number of levels, T of steps, and A of action entries."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.encoder import LayerNorm

_Dense = partial(nn.Dense, use_bias=False, kernel_init=nn.initializers.orthogonal())
Embedding = tuple[jax.Array, jax.Array]  # of an observation, by the value and the advantage stream


class Critic(nn.Module):
    action_size: int
    bins: int
    atoms: int
    hidden_width: int
    feature_width: int

    def setup(self) -> None:
        self.value = _Stream(self.action_size * self.atoms, self.hidden_width, self.feature_width)
        self.adv = _Stream(self.action_size * self.bins * self.atoms, self.hidden_width, self.feature_width)

    def __call__(self, features: jax.Array, state: jax.Array, centres: jax.Array) -> jax.Array:
        """Logits [B, L, T, A, bins, atoms] along a known path of `centres` [B, L, T, A]."""
        return self.logits(self.embed(features, state), centres, jnp.eye(centres.shape[1]))

    def embed(self, features: jax.Array, state: jax.Array) -> Embedding:
        return self.value.embed(features, state), self.adv.embed(features, state)

    def logits(self, embedding: Embedding, centres: jax.Array, levels: jax.Array) -> jax.Array:
        """`levels` has a one-hot row for each level in `centres`, which may be only some of them."""
        value = self.value(embedding[0], centres, levels).reshape(*centres.shape, 1, self.atoms)
        advantage = self.adv(embedding[1], centres, levels).reshape(*centres.shape, self.bins, self.atoms)
        return value + advantage - advantage.mean(-2, keepdims=True)


class _Stream(nn.Module):
    outputs: int
    hidden_width: int
    feature_width: int

    def setup(self) -> None:
        self.img = [_Dense(width) for width in (self.hidden_width, self.hidden_width, self.feature_width)]
        self.img_norm = [LayerNorm() for _ in self.img]
        self.prop, self.prop_norm = _Dense(self.feature_width), LayerNorm()
        self.mlp = [_Dense(self.hidden_width) for _ in range(2)]
        self.mlp_norm = [LayerNorm() for _ in self.mlp]
        self.gru = _GRU(self.hidden_width)
        self.head = nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)

    def embed(self, features: jax.Array, state: jax.Array) -> jax.Array:
        for dense, norm, activate in zip(self.img, self.img_norm, (nn.silu, nn.silu, nn.tanh), strict=True):
            features = activate(norm(dense(features)))
        return jnp.concatenate([features, nn.tanh(self.prop_norm(self.prop(state)))], axis=1)

    def __call__(self, embedding: jax.Array, centres: jax.Array, levels: jax.Array) -> jax.Array:
        tokens = centres.shape[:3]
        parts = embedding[:, None, None], centres, jnp.eye(tokens[2]), levels[:, None]
        x = jnp.concatenate([jnp.broadcast_to(part, (*tokens, part.shape[-1])) for part in parts], axis=-1)
        for dense, norm in zip(self.mlp, self.mlp_norm, strict=True):
            x = nn.silu(norm(dense(x)))
        return self.head(self.gru(x))


class _GRU(nn.Module):
    """PyTorch's GRU over the steps, from a zero state. Flax's cell has fewer biases and starts differently."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return jax.random.uniform(key, shape, minval=-(self.width**-0.5), maxval=self.width**-0.5)

        wi, wh = (self.param(name, uniform, (self.width, 3 * self.width)) for name in ("wi", "wh"))
        bi, bh = (self.param(name, uniform, (3 * self.width,)) for name in ("bi", "bh"))

        def step(h: jax.Array, from_input: jax.Array) -> tuple[jax.Array, jax.Array]:
            (xr, xu, xn), (hr, hu, hn) = jnp.split(from_input, 3, -1), jnp.split(h @ wh + bh, 3, -1)
            reset, update = nn.sigmoid(xr + hr), nn.sigmoid(xu + hu)
            h = (1 - update) * nn.tanh(xn + reset * hn) + update * h
            return h, h

        by_step = jnp.moveaxis(x, -2, 0)
        return jnp.moveaxis(jax.lax.scan(step, jnp.zeros_like(by_step[0]), by_step @ wi + bi)[1], 0, -2)
