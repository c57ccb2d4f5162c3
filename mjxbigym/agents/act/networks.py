"""The policy, and the encoder that infers a chunk's style while it trains."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.act.transformer import Layer, grid_code, sine_code
from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.agents.products import Dense

_LEARNT = nn.initializers.normal(1.0)  # as PyTorch's embeddings start


class StyleEncoder(nn.Module):
    make_layer: Callable[[], Layer]
    layers: int
    width: int
    latent_size: int

    @nn.compact
    def __call__(self, state: jax.Array, chunk: jax.Array, valid: jax.Array) -> list[jax.Array]:
        """The mean and the log variance of z, each [B, latent]. Actions past the episode's end are not `valid`."""
        summary = jnp.broadcast_to(self.param("summary", _LEARNT, (self.width,)), (len(state), 1, self.width))
        x = jnp.concatenate([summary, Dense(self.width)(state)[:, None], Dense(self.width)(chunk)], axis=1)
        positions = sine_code(np.arange(x.shape[1]), self.width)
        visible = jnp.pad(valid, ((0, 0), (2, 0)), constant_values=True)
        for _ in range(self.layers):
            x = self.make_layer()((x, positions), visible=visible)
        return jnp.split(Dense(2 * self.latent_size)(x[:, 0]).astype(jnp.float32), 2, axis=1)


class Policy(nn.Module):
    make_layer: Callable[[], Layer]
    encoder_layers: int
    decoder_layers: int
    width: int
    patch: int
    chunk_shape: tuple[int, int]

    @nn.compact
    def __call__(self, maps: jax.Array, state: jax.Array, z: jax.Array) -> jax.Array:
        """A chunk [B, T, A], not bounded, from the ResNet's `maps` [B, camera, F, h, w, C]."""
        tokens = self._tokens(maps)
        batch, cameras, rows, columns, _ = tokens.shape
        own = jnp.stack([Dense(self.width)(z), Dense(self.width)(state)], axis=1)
        x = jnp.concatenate([own, tokens.reshape(batch, -1, self.width)], axis=1)
        learnt = self.param("positions", _LEARNT, (2, self.width))
        positions = jnp.concatenate([learnt, np.tile(grid_code(rows, columns, self.width), (cameras, 1))])
        for _ in range(self.encoder_layers):
            x = self.make_layer()((x, positions))

        queries = self.param("queries", _LEARNT, (self.chunk_shape[0], self.width))
        y = jnp.zeros((batch, *queries.shape))
        for _ in range(self.decoder_layers):
            y = self.make_layer()((y, queries), memory=(x, positions))
        return Dense(self.chunk_shape[1])(LayerNorm()(y)).astype(jnp.float32)

    @nn.nowrap
    def _tokens(self, maps: jax.Array) -> jax.Array:
        """Return [B, camera, row, column, width]. Several frames are joined along the channels, as RoboBase does."""
        batch, cameras, frames, *sides, _ = maps.shape
        rows, columns = (-(-side // self.patch) for side in sides)
        padded = jnp.pad(maps, [(0, 0)] * 3 + [(0, -side % self.patch) for side in sides] + [(0, 0)])
        patches = padded.reshape(batch, cameras, frames, rows, self.patch, columns, -1).transpose(0, 1, 3, 5, 2, 4, 6)
        by_frame = Dense(self.width)(patches.reshape(batch, cameras, rows, columns, frames, -1))
        x = by_frame.reshape(batch, cameras, rows, columns, -1)
        for _ in range(2 if frames > 1 else 0):
            x = jax.nn.mish(Dense(self.width)(x))
        return x
