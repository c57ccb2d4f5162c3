"""The cosine noise schedule (Nichol and Dhariwal, 2021), and DDIM sampling (Song et al., 2021)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np


class Schedule:
    def __init__(self, steps: int):
        level = np.cos((np.arange(steps + 1) / steps + 0.008) / 1.008 * np.pi / 2) ** 2
        self._signal = np.cumprod(np.maximum(level[1:] / level[:-1], 0.001)).astype(np.float32)  # alpha-bar

    def add_noise(self, clean: jax.Array, noise: jax.Array, steps: jax.Array) -> jax.Array:
        """[B, T, A], each at its own of `steps` [B]."""
        signal = jnp.asarray(self._signal)[steps, None, None]
        return jnp.sqrt(signal) * clean + jnp.sqrt(1 - signal) * noise

    def sample(
        self, predict_noise: Callable[[jax.Array, jax.Array], jax.Array], noise: jax.Array, visits: int
    ) -> jax.Array:
        """Denoise with no further randomness (DDIM). With ten `visits` among 100 steps, it visits 90, 80, ..., 0."""
        steps = np.arange(visits)[::-1] * (len(self._signal) // visits)

        def denoise(x: jax.Array, visit: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
            step, signal, next_signal = visit
            predicted = predict_noise(x, step)
            clean = jnp.clip((x - jnp.sqrt(1 - signal) * predicted) / jnp.sqrt(signal), -1, 1)
            return jnp.sqrt(next_signal) * clean + jnp.sqrt(1 - next_signal) * predicted, None

        signals = np.append(self._signal[steps], np.float32(1))
        return jax.lax.scan(denoise, noise, tuple(map(jnp.array, (steps, signals[:-1], signals[1:]))))[0]
