"""The losses of CQN-AS, for one sample. Leading axes are (level, step, action entry); the last is the atoms."""

import jax
import jax.numpy as jnp


def conserving_projection(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """M[i, j], the share of atom i that lands on atom j after a backup (Bellemare et al., 2017, equation 7)."""
    return _nearness(_backed_up(support, reward, discount), len(support))


def reference_projection(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """As the authors' code has it: an atom that lands exactly on an inner atom goes whole to both its neighbours.

    That creates mass. With no reward it happens to the middle atom at every step.
    """
    position, atoms = _backed_up(support, reward, discount), len(support)
    nearest = jnp.round(position)
    exact = (abs(position - nearest) < 1e-4) & (nearest > 0) & (nearest < atoms - 1)
    doubled = _nearness(nearest - 1, atoms) + _nearness(nearest + 1, atoms)
    return jnp.where(exact[:, None], doubled, _nearness(position, atoms))


PROJECTIONS = {"conserving": conserving_projection, "reference": reference_projection}


def _nearness(position: jax.Array, atoms: int) -> jax.Array:
    return jnp.maximum(1 - abs(position[:, None] - jnp.arange(atoms)), 0)


def pick(per_bin: jax.Array, chosen: jax.Array) -> jax.Array:
    """From [..., bins, k], the row of the `chosen` [...] bin."""
    is_chosen = chosen[..., None, None] == jnp.arange(per_bin.shape[-2])[:, None]
    return jnp.where(is_chosen, per_bin, 0).sum(-2)


def td_loss(logits: jax.Array, chosen: jax.Array, target: jax.Array) -> jax.Array:
    """Cross-entropy of the chosen bin's distribution against `target`."""
    return -(target * jax.nn.log_softmax(pick(logits, chosen))).sum(-1).mean()


def dominance_loss(probabilities: jax.Array, chosen: jax.Array) -> jax.Array:
    """Zero when the chosen bin's return dominates every other's, to first order: its CDF is nowhere above theirs."""
    atoms = probabilities.shape[-1]
    difference = (pick(probabilities, chosen)[..., None, :] - probabilities).reshape(-1, atoms)
    excess = difference @ jnp.triu(jnp.ones((atoms, atoms)))
    return _positive_part(excess).sum(-1).mean()


def margin_loss(q: jax.Array, chosen: jax.Array, margin: float) -> jax.Array:
    """Asks the chosen bin's value to lead by `margin`. The mean includes that bin, so it stays above margin / bins."""
    return _positive_part(margin - (pick(q[..., None], chosen) - q)).mean()


def _backed_up(support: jax.Array, reward: jax.Array, discount: jax.Array) -> jax.Array:
    """Where each atom lands, counted in atoms from the lowest."""
    lowest, highest = support[0], support[-1]
    return (jnp.clip(reward + discount * support, lowest, highest) - lowest) / (highest - lowest) * (len(support) - 1)


def _positive_part(x: jax.Array) -> jax.Array:
    """With slope 1 at zero, as in PyTorch. The heads start at zero, so the first update sits exactly there."""
    return jnp.where(x >= 0, x, 0)
