"""The architecture of NVIDIA's GR00T-WBC policies, which the built-in controller shares at a smaller size."""

import jax
import jax.numpy as jnp
from flax import struct

FRAME_SIZE = 86
HISTORY = 6
OUTPUT_SIZE = 15
VELOCITY_ESTIMATES = 3  # the estimator's first outputs; the rest is a latent direction

Layers = tuple[tuple[jax.Array, jax.Array], ...]  # (kernel [in, out], bias [out])


class Network(struct.PyTreeNode):
    estimator: Layers  # reads the whole history
    actor: Layers  # reads the newest frame and the estimate

    def __call__(self, history: jax.Array) -> jax.Array:
        """[..., 516], six frames with the oldest first, to offsets for the 15 leg and waist joints."""
        velocity, latent = jnp.split(_perceptron(self.estimator, history), [VELOCITY_ESTIMATES], axis=-1)
        latent /= jnp.maximum(jnp.linalg.norm(latent, axis=-1, keepdims=True), 1e-12)
        return _perceptron(self.actor, jnp.concatenate([history[..., -FRAME_SIZE:], velocity, latent], axis=-1))


class Networks(struct.PyTreeNode):
    balance: Network
    walk: Network


def _perceptron(layers: Layers, x: jax.Array) -> jax.Array:
    for depth, (kernel, bias) in enumerate(layers):
        # A GPU's default precision would make the gait depend on the device.
        x = jnp.matmul(jax.nn.elu(x) if depth else x, kernel, precision="highest") + bias
    return x
