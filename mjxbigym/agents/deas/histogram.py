"""Values as histograms, so that they are learnt by classification (HL-Gauss; Farebrother et al., 2024)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

_BLUR = 0.75  # the standard deviation of a target, in bins


@dataclass(frozen=True)
class Histogram:
    """Equal bins on [0, 1], which holds every return: the one reward is 1, and it ends the episode."""

    bins: int

    def hl_gauss(self, value: jax.Array) -> jax.Array:
        """A normal distribution round each `value` [...], cut to the bins: [..., bins]."""
        position = jnp.clip(value, 0, 1)[..., None] * self.bins  # far outside, the cut would leave 0 / 0
        below = jax.scipy.stats.norm.cdf(jnp.arange(self.bins + 1), position, _BLUR)
        return jnp.diff(below) / (below[..., -1:] - below[..., :1])

    def mean(self, logits: jax.Array) -> jax.Array:
        return (jax.nn.softmax(logits) * (jnp.arange(self.bins) + 0.5) / self.bins).sum(-1)
