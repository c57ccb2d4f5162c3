"""The features of an observation, and the U-Net that predicts a chunk's noise from them."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.products import Dense, as_activation

GROUPS = 8


class Features(nn.Module):
    keypoints: int
    state_width: int

    @nn.compact
    def __call__(self, maps: jax.Array, state: jax.Array) -> jax.Array:
        """A spatial softmax of `maps` [B, camera, F, h, w, C] gives each keypoint's expected place."""
        scores = Dense(self.keypoints)(maps).astype(jnp.float32).reshape(*maps.shape[:3], -1, self.keypoints)
        down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in maps.shape[3:5])
        places = np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)
        expected = (jax.nn.softmax(scores, axis=-2)[..., None] * places[:, None]).sum(-3)
        return jnp.concatenate([expected.reshape(len(maps), -1), Dense(self.state_width)(state)], axis=1)


class UNet(nn.Module):
    widths: Sequence[int]
    step_width: int

    @nn.compact
    def __call__(self, chunk: jax.Array, steps: jax.Array, features: jax.Array) -> jax.Array:
        """`chunk` [B, T, A] is at the noise of `steps` [B]."""
        phases = steps[:, None] * 10_000 ** -np.linspace(0, 1, self.step_width // 2, dtype=np.float32)
        hidden = jax.nn.mish(Dense(4 * self.step_width)(jnp.concatenate([jnp.sin(phases), jnp.cos(phases)], axis=1)))
        condition = jax.nn.mish(jnp.concatenate([Dense(self.step_width)(hidden), features], axis=1))

        def two_blocks(x: jax.Array, width: int) -> jax.Array:
            return _Block(width)(_Block(width)(x, condition), condition)

        x = chunk
        skips = []
        for stage, width in enumerate(self.widths, 1):
            skips.append(x := two_blocks(x, width))
            x = _convolve(x, width, 3, 1, stride=2) if stage < len(self.widths) else two_blocks(x, width)
        for width in self.widths[-2::-1]:  # as in the original, the first stage's skip is never used
            x = two_blocks(jnp.concatenate([x, skips.pop()], axis=-1), width)
            spread = jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 1), (0, 0, 0)])
            x = _convolve(spread, width, 4, 2)  # with zeros between the steps, this is a transposed convolution
        return Dense(chunk.shape[-1])(_unit(x, self.widths[0])).astype(jnp.float32)


class _Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, condition: jax.Array) -> jax.Array:
        scale, shift = jnp.split(Dense(2 * self.width, name="film")(condition)[:, None], 2, axis=-1)
        skip = x if x.shape[-1] == self.width else Dense(self.width)(x)
        return _unit(scale * _unit(x, self.width) + shift, self.width) + skip


def _unit(x: jax.Array, width: int) -> jax.Array:
    return as_activation(jax.nn.mish(nn.GroupNorm(GROUPS, epsilon=1e-5)(_convolve(x, width, 5, 2))))


def _convolve(x: jax.Array, width: int, taps: int, border: int, stride: int = 1) -> jax.Array:
    """Convolve along the steps of `x` [B, T, C], as one matmul over its windows."""
    padded = jnp.pad(x, ((0, 0), (border, border), (0, 0)))
    span = padded.shape[1] - taps + 1
    return Dense(width)(jnp.concatenate([padded[:, tap : tap + span : stride] for tap in range(taps)], axis=-1))
