"""The three losses of CQN-AS, with their gradient written out.

At the paper's size the logits take 1 GB, so the cost of a loss is how often it reads and writes an array that large.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mjxbigym.agents.products import contract, stored

_WORD = 32  # bits


class Logits(NamedTuple):
    """The outputs of the two streams, in the update's precision. The leading axes are (sample, level, step, entry)."""

    value: jax.Array  # [..., 1, atoms]
    advantage: jax.Array  # [..., bins, atoms]

    def of_all_bins(self) -> jax.Array:
        return self.value.astype(jnp.float32) + self.advantage

    def of_bin(self, chosen: jax.Array) -> jax.Array:
        """Float32 [..., atoms], for the `chosen` [...] bin. The other bins are not read."""
        picked = jnp.take_along_axis(self.advantage, chosen[..., None, None], axis=-2, mode="promise_in_bounds")
        return Logits(self.value, picked).of_all_bins()[..., 0, :]


class Losses(NamedTuple):
    """Each has the leading axes of the logits."""

    td: jax.Array  # the cross-entropy of the chosen bin's distribution against the target
    dominance: jax.Array  # zero when the chosen bin's CDF is nowhere above another's, so that its return dominates
    margin: jax.Array  # asks the chosen bin's value to lead; its mean includes that bin, so it is never zero


class _Saved(NamedTuple):
    of_chosen: jax.Array  # [..., atoms], the chosen bin's probabilities
    difference: jax.Array  # [..., bins, atoms], those less each bin's own
    above: list[jax.Array]  # uint32 [..., bins], with a bit for each atom at which the chosen bin's CDF is the higher
    short: jax.Array  # bool [..., bins]: the chosen bin leads this one by less than the margin
    is_chosen: jax.Array  # bool [..., bins, 1]
    target: jax.Array


def compute(logits: Logits, chosen: jax.Array, target: jax.Array, spacing: float, margin: float) -> Losses:
    """`chosen` [...] is the action's bin, and `target` [..., atoms] its backup. The atoms are `spacing` apart."""
    return _losses(logits, chosen, target, spacing, margin)


def _forward(
    logits: Logits, chosen: jax.Array, target: jax.Array, spacing: float, margin: float
) -> tuple[Losses, _Saved]:
    bins, atoms = logits.advantage.shape[-2:]
    log_of_chosen = jax.nn.log_softmax(logits.of_bin(chosen))
    of_chosen = jnp.exp(log_of_chosen)
    is_chosen = chosen[..., None, None] == jnp.arange(bins)[:, None]
    difference = jnp.where(is_chosen, 0, of_chosen[..., None, :] - jax.nn.softmax(logits.of_all_bins()))
    # Subtracting comes first, so that rounding a product's factors loses little of a small difference.
    difference = stored(difference, logits.advantage.dtype)
    running_sum = jnp.triu(jnp.ones((atoms, atoms), difference.dtype))
    excess = contract("...i,ij->...j", difference, running_sum, jnp.float32)  # the difference of two CDFs
    area, positive_area, *above = _sum_together([excess, jnp.maximum(excess, 0), *_as_bits(excess)])
    shortfall = margin + spacing * area  # two values differ by the area between their CDFs
    losses = Losses(-(target * log_of_chosen).sum(-1), positive_area.mean(-1), jnp.maximum(shortfall, 0).mean(-1))
    return losses, _Saved(of_chosen, difference, above, shortfall >= 0, is_chosen, target)


def _backward(spacing: float, margin: float, saved: _Saved, weights: Losses) -> tuple[Logits, None, None]:
    """The slope of max(x, 0) at zero is 1, as in PyTorch. The heads start at zero, so the first update sits there."""
    bins, atoms = saved.difference.shape[-2:]
    # An atom's probability counts in the CDF at that atom and at every later one.
    by_dominance = weights.dominance[..., None, None] * _count_from_each_atom(saved.above, atoms)
    by_margin = weights.margin[..., None, None] * spacing * saved.short[..., None] * jnp.arange(atoms, 0, -1)
    by_difference = (by_dominance + by_margin) / bins

    of_each = _through_softmax(saved.of_chosen[..., None, :] - saved.difference, -by_difference)
    by_td = weights.td[..., None] * (saved.of_chosen * saved.target.sum(-1, keepdims=True) - saved.target)
    of_chosen = _through_softmax(saved.of_chosen, by_difference.sum(-2)) + by_td
    gradient = stored(of_each + saved.is_chosen * of_chosen[..., None, :], saved.difference.dtype)
    return Logits(gradient.sum(-2, keepdims=True), gradient), None, None


_losses = jax.custom_vjp(lambda *operands: _forward(*operands)[0], nondiff_argnums=(3, 4))
_losses.defvjp(_forward, _backward)


def _through_softmax(probabilities: jax.Array, gradient: jax.Array) -> jax.Array:
    return probabilities * (gradient - (probabilities * gradient).sum(-1, keepdims=True))


def _sum_together(terms: list[jax.Array]) -> list[jax.Array]:
    """The sum of each over its last axis, all in one pass."""
    zeros = [jnp.zeros((), term.dtype) for term in terms]
    return jax.lax.reduce(terms, zeros, lambda a, b: jax.tree.map(jnp.add, a, b), [terms[0].ndim - 1])


def _as_bits(excess: jax.Array) -> list[jax.Array]:
    """Terms whose sums are words with one bit for each atom, which is set where `excess` is not negative."""
    word, place = jnp.divmod(jnp.arange(excess.shape[-1], dtype=jnp.uint32), _WORD)
    thresholds = [jnp.where(word == index, 0, jnp.inf) for index in range(-(-len(word) // _WORD))]
    return [jnp.where(excess >= threshold, 1 << place, 0) for threshold in thresholds]


def _count_from_each_atom(words: list[jax.Array], atoms: int) -> jax.Array:
    """[..., atoms]: how many bits are set for that atom and the later ones."""
    shifts = (jnp.clip(jnp.arange(atoms) - _WORD * index, 0, _WORD).astype(jnp.uint32) for index in range(len(words)))
    counts = [jax.lax.population_count(word[..., None] >> shift) for word, shift in zip(words, shifts, strict=True)]
    return sum(counts[1:], counts[0]).astype(jnp.float32)
