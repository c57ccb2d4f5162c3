"""The actor and the twin critic. Both read the encoder's features, each through a trunk of its own."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mjxbigym.agents.networks import Perceptron, Trunk


class Policy(nn.Module):
    action_size: int
    hidden_width: int
    feature_width: int

    @nn.compact
    def __call__(self, features: jax.Array, state: jax.Array) -> jax.Array:
        """The action [B, A], without noise."""
        x = Trunk(self.feature_width, name="trunk")(features, state)
        return nn.tanh(Perceptron(self.hidden_width, self.action_size, name="mean")(x))


class Critic(nn.Module):
    atoms: int
    hidden_width: int
    feature_width: int

    @nn.compact
    def __call__(self, features: jax.Array, state: jax.Array, action: jax.Array) -> jax.Array:
        """Return both heads' logits, [B, 2, atoms]."""
        x = jnp.concatenate([Trunk(self.feature_width, name="trunk")(features, state), action], axis=1)
        return jnp.stack([Perceptron(self.hidden_width, self.atoms, name=head)(x) for head in ("q1", "q2")], axis=1)
