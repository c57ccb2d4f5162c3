"""The dense networks that DrQ-v2+ and DEAS share."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.agents.products import Dense

_Dense = partial(Dense, kernel_init=nn.initializers.orthogonal())


class Trunk(nn.Module):
    """Image features and proprioception, each projected to `width`, side by side."""

    width: int

    @nn.compact
    def __call__(self, features: jax.Array, state: jax.Array) -> jax.Array:
        parts = [
            LayerNorm(nn.tanh, name=f"{name}_norm")(_Dense(self.width, name=name)(x))
            for name, x in (("img", features), ("prop", state))
        ]
        return jnp.concatenate(parts, axis=1)


class Perceptron(nn.Module):
    """Two hidden layers with ReLU. The output is float32."""

    width: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in range(2):
            x = nn.relu(_Dense(self.width, name=f"mlp{layer}")(x))
        return _Dense(self.outputs, name="head")(x).astype(jnp.float32)
