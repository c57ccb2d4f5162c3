"""Putting a backed-up distribution of returns back on the atoms."""

import jax
import jax.numpy as jnp


def conserving_projection(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """M[i, j], the share of atom i that lands on atom j after a backup (Bellemare et al., 2017, equation 7)."""
    return _nearness(_backed_up(support, reward, discount), len(support))


def reference_projection(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """As the authors' code has it: an atom that lands exactly on an inner atom goes whole to both its neighbours.

    That creates mass. With no reward it happens to the middle atom at every step.
    """
    position = _backed_up(support, reward, discount)
    atoms = len(support)
    nearest = jnp.round(position)
    exact = (abs(position - nearest) < 1e-4) & (nearest > 0) & (nearest < atoms - 1)
    doubled = _nearness(nearest - 1, atoms) + _nearness(nearest + 1, atoms)
    return jnp.where(exact[:, None], doubled, _nearness(position, atoms))


PROJECTIONS = {"conserving": conserving_projection, "reference": reference_projection}


def _nearness(position: jax.Array, atoms: int) -> jax.Array:
    return jnp.maximum(1 - abs(position[:, None] - jnp.arange(atoms)), 0)


def _backed_up(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """Where each atom lands, counted in atoms from the lowest."""
    lowest, highest = support[0], support[-1]
    return (jnp.clip(reward + discount * support, lowest, highest) - lowest) / (highest - lowest) * (len(support) - 1)
