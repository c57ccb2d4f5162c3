"""DETR's layers: normalised after each residual sum, with positions added to queries and keys but never to values."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np

from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.agents.products import Dense, as_activation, relu

_Dense = partial(Dense, kernel_init=nn.initializers.glorot_uniform())
Tokens = tuple[jax.Array, jax.Array | np.ndarray]  # [B, n, width], and their positions [n, width]


class Layer(nn.Module):
    """An encoder layer or, given a `memory` to attend to, a decoder layer."""

    heads: int
    hidden_width: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: Tokens, memory: Tokens | None = None, visible: jax.Array | None = None) -> jax.Array:
        """`visible` [B, n] hides the other tokens from all."""
        x, positions = tokens
        x = self._add(x, self._attend(x + positions, tokens, visible))
        if memory is not None:
            x = self._add(x, self._attend(x + positions, memory, None))
        hidden = self._drop(relu(_Dense(self.hidden_width)(x)))
        return self._add(x, _Dense(x.shape[-1])(hidden))

    @nn.nowrap
    def _attend(self, queries: jax.Array, tokens: Tokens, visible: jax.Array | None) -> jax.Array:
        width = queries.shape[-1]
        (x, positions) = tokens
        query, key, value = (
            _Dense(width)(y).reshape(*y.shape[:2], self.heads, -1) for y in (queries, x + positions, x)
        )
        mask = None if visible is None else visible[:, None, None]
        weights = self._drop(
            as_activation(nn.dot_product_attention_weights(query, key, mask=mask, force_fp32_for_softmax=True))
        )
        return _Dense(width)(jax.numpy.einsum("bhqk,bkhd->bqhd", weights, value).reshape(queries.shape))

    @nn.nowrap
    def _add(self, x: jax.Array, change: jax.Array) -> jax.Array:
        return LayerNorm()(x + self._drop(change))

    @nn.nowrap
    def _drop(self, x: jax.Array) -> jax.Array:
        return nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)


def sine_code(angles: np.ndarray, width: int) -> np.ndarray:
    """[n] to [n, width]: sines and cosines interleaved, at frequencies from 1 down towards 1 / 10,000."""
    phases = angles[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return np.stack([np.sin(phases), np.cos(phases)], axis=-1).reshape(len(angles), width).astype(np.float32)


def grid_code(rows: int, columns: int, width: int) -> np.ndarray:
    """Return [rows * columns, width], row by row. Half the channels code the row, and half the column."""
    of_row, of_column = (sine_code((np.arange(n) + 1) / n * 2 * np.pi, width // 2) for n in (rows, columns))
    return np.concatenate([of_row.repeat(columns, axis=0), np.tile(of_column, (rows, 1))], axis=1)
