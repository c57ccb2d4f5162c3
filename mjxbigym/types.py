"""What passes between the environment, the replay and the agents.

Shapes use N for environments, B for samples, A for the action size (20 or 21), D for the state size (50 or 56 unless
it is privileged), F for stacked frames and T for the length of an action sequence.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

Tree = TypeVar("Tree")
Params = Any  # a pytree of arrays
Metrics = Mapping[str, jax.Array]


class Observation(struct.PyTreeNode):
    """All that a learned policy may see. Stacked frames are joined along the last axis, oldest first."""

    rgb: jax.Array  # uint8 [N, camera, H, W, 3], or [..., 3F] when stacked
    state: jax.Array  # float32 [N, D], or [N, F * D] when stacked
    depth: jax.Array | None = None  # float32 [N, camera, H, W, 1], or [..., F]: metres along the camera's axis

    @property
    def pixels(self) -> jax.Array:
        """The uint8 channels for an encoder: `rgb`, followed by any depth as 255 / (1 + metres)."""
        if self.depth is None:
            return self.rgb
        return jnp.concatenate([self.rgb, jnp.round(255 / (1 + self.depth)).astype(jnp.uint8)], axis=-1)


@dataclass(frozen=True)
class ObservationSpec:
    """The sizes of an unstacked observation."""

    state_size: int
    cameras: int
    image_shape: tuple[int, int]
    depth: bool = False
    privileged_size: int = 0  # the entries at the end of the state that are not proprioception

    @property
    def bytes(self) -> int:
        return self.cameras * math.prod(self.image_shape) * (3 + 4 * self.depth) + 4 * self.state_size

    def zeros(self, rows: int, frames: int = 1) -> Observation:
        images = (rows, self.cameras, *self.image_shape)
        return Observation(
            rgb=jnp.zeros((*images, 3 * frames), jnp.uint8),
            state=jnp.zeros((rows, frames * self.state_size), jnp.float32),
            depth=jnp.zeros((*images, frames), jnp.float32) if self.depth else None,
        )


class Transition(struct.PyTreeNode):
    """One control step of N environments: the action, and what it led to."""

    action: jax.Array  # float32 [N, A] in [-1, 1], as executed
    observation: Observation  # after the action; the true final observation when the episode ends
    reward: jax.Array  # float32 [N]
    terminated: jax.Array  # bool [N]: the episode ended and nothing follows it
    truncated: jax.Array  # bool [N]: the time limit ended it, so its value still bootstraps


@dataclass(frozen=True)
class Horizon:
    """How far ahead an agent plans, acts and backs up its values. Replay and the actor follow it."""

    planned: int = 1  # T, the actions in a plan and in a sample
    executed: int = 1  # steps between plans, at most T; a new plan replaces the old unless there is an ensemble
    ensemble_gain: float | None = None  # overlapping plans are averaged, the i-th oldest weighing exp(-gain * i)
    backup: int = 1  # steps from a sample's observation to its next one
    discount: float = 1.0  # per step, of the next observation's value
    reward_discount: float = 1.0  # per step, of the rewards within a backup


class Batch(struct.PyTreeNode):
    """Samples for one update, stacked and standardised."""

    observation: Observation
    action: jax.Array  # float32 [B, T, A], taken from `observation` onwards
    reward: jax.Array  # float32 [B], the discounted sum over the backup
    discount: jax.Array  # float32 [B], of the next observation's value; 0 after a termination
    next_observation: Observation
    demo: jax.Array  # bool [B]: from a demonstration or a successful episode
    valid: jax.Array  # bool [B, T]: the action was taken, and is not the last one repeated


class Normalizer(struct.PyTreeNode):
    """The units in which a policy was trained. It is saved with the weights, so acting needs no demonstrations."""

    state_mean: jax.Array  # float32 [D]
    state_std: jax.Array  # float32 [D], floored above zero
    action_low: jax.Array  # float32 [A], the physical value of -1
    action_high: jax.Array  # float32 [A], the physical value of +1

    @classmethod
    def fit(cls, states: jax.Array, action_low: jax.Array, action_high: jax.Array) -> Self:
        """Take the statistics of `states` [rows, D], every row of the demonstrations."""
        # Upstream divides by std + 1e-8, which explodes an entry that the demonstrations keep constant.
        return cls(states.mean(0), jnp.maximum(states.std(0), 1e-3), action_low, action_high)

    def to_physical(self, action: ArrayLike) -> jax.Array:
        """These ranges, and not the environment's, say what the policy's actions mean."""
        return self.action_low + (action + 1) / 2 * (self.action_high - self.action_low)

    def standardise(self, observation: Observation) -> Observation:
        """Z-score the state of an unstacked observation."""
        return observation.replace(state=(observation.state - self.state_mean) / self.state_std)


class Weights(NamedTuple):
    """What a checkpoint holds of a policy."""

    params: Params
    normalizer: Normalizer


def take(tree: Tree, rows: Any) -> Tree:
    """Index every leaf with `rows`."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def stack(trees: Sequence[Tree]) -> Tree:
    """Stack the leaves of like pytrees along a new first axis, on the host."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def select(mask: jax.Array, chosen: Tree, other: Tree) -> Tree:
    """Take the rows of `chosen` where `mask` [N] is set and of `other` elsewhere, in every leaf."""
    return jax.tree.map(lambda a, b: jnp.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, other)


def padded_blocks(count: int, size: int) -> np.ndarray:
    """Return the numbers below `count` in rows of `size`, which share compiled code. The last row starts over at 0."""
    return np.resize(np.arange(count), (-(-count // size), size))
