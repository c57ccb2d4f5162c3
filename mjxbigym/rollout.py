"""The one loop that plays policies on seeds, for scoring and for making demonstrations."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.typing import ArrayLike

from mjxbigym import actions
from mjxbigym.env import Env, EnvState
from mjxbigym.episode import Episode


class Policy(Protocol):
    """Plays a batch of episodes. Whatever it remembers between steps is in the carry."""

    def init(self, seeds: Sequence[int]) -> Any:
        """The carry at the start of one episode per seed."""

    def act(self, carry: Any, state: EnvState) -> tuple[Any, ArrayLike]:
        """The next carry, and actions [N, A] in [-1, 1]."""


class IdlePolicy:
    """Keeps standing as in the warm-up: the baseline that must never succeed."""

    def __init__(self, env: Env):
        self._action = env.normalize_action(np.tile(actions.standing_action(env.action_size), (env.num_envs, 1)))

    def init(self, seeds: Sequence[int]) -> None:
        return None

    def act(self, carry: None, state: EnvState) -> tuple[None, jax.Array]:
        return None, self._action


def play(env: Env, policy: Policy, seeds: Sequence[int]) -> Iterator[Episode]:
    """Play every seed exactly once, `env.num_envs` at a time. Episodes are yielded as they end."""
    for first in range(0, len(seeds), env.num_envs):
        yield from _play_batch(env, policy, seeds[first : first + env.num_envs])


def _play_batch(env: Env, policy: Policy, seeds: Sequence[int]) -> Iterator[Episode]:
    running = np.arange(env.num_envs) < len(seeds)
    seeds = [*seeds, *[seeds[-1]] * (env.num_envs - len(seeds))]  # spare slots count as finished from the start
    state, carry = env.reset(seeds).replace(terminated=jax.numpy.asarray(~running)), policy.init(seeds)
    states, taken = [_recorded(state)], []
    while running.any():
        carry, action = policy.act(carry, state)
        state = env.step(state, action)
        states.append(_recorded(state))
        taken.append(np.clip(np.asarray(action, np.float32), -1, 1))
        for slot in np.flatnonzero(running & np.asarray(state.done)).tolist():
            running[slot] = False
            qpos, qvel, lit = (np.stack([rows[slot] for rows in field]) for field in zip(*states, strict=True))
            own = np.stack([rows[slot] for rows in taken])
            yield Episode.ending_in(state, slot, seeds[slot], qpos=qpos, qvel=qvel, lit=lit, action=own)


def _recorded(state: EnvState) -> tuple[np.ndarray, ...]:
    return np.array(state.qpos), np.array(state.physics.qvel), np.array(state.lit)
