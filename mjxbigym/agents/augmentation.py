"""What is done to each batch before an update, and never while acting."""

import jax
import jax.numpy as jnp

from mjxbigym.types import Batch, Observation, ObservationSpec

_PELVIS_ENTRIES = 4  # the end of the proprioception, which masking spares


def random_shifts(keys: jax.Array, samples: int, cameras: int, pad: int) -> jax.Array:
    """Sample a shift for each view of each observation, and of each next one. There are two `keys`."""
    return jax.vmap(lambda key: jax.random.randint(key, (samples, cameras, 2), -pad, pad + 1))(keys)


def mask_joints(batch: Batch, spec: ObservationSpec, chance: float, key: jax.Array) -> Batch:
    """In some samples, zero the joints' entries in every frame. A transition's two states share one draw."""
    frames = batch.observation.state.shape[1] // spec.state_size
    joint_entries = spec.state_size - spec.privileged_size - _PELVIS_ENTRIES
    is_joint = jnp.tile(jnp.arange(spec.state_size) < joint_entries, frames)
    hidden = jax.random.bernoulli(key, chance, batch.reward.shape)[:, None] & is_joint

    def mask(observation: Observation) -> Observation:
        return observation.replace(state=jnp.where(hidden, 0, observation.state))

    return batch.replace(observation=mask(batch.observation), next_observation=mask(batch.next_observation))
