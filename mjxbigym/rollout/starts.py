"""The first states of episodes. They are warmed up ahead of need, and wait in a pool on the device."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.env import Env, EnvState
from mjxbigym.protocol import EVALUATION_SEEDS
from mjxbigym.runtime.hardware import run_on_host
from mjxbigym.types import Observation, select, stack, take

Start = tuple[int, EnvState]  # a seed, and its first state as one row on the host
_LEAST_HOST_BATCH = 4


class Slots(struct.PyTreeNode):
    """A batch of episodes. One that has ended leaves its slot free."""

    env: EnvState
    seed: jax.Array  # uint32 [N]
    obs: Observation | None = None  # of `env`, if a policy on the device needs it

    @classmethod
    def of(cls, env: Env, starts: Sequence[Start], observed: bool = False) -> Self:
        """Stack `starts`. If they are `observed`, they are rendered `env.num_envs` at a time."""
        slots = cls(stack([state for _, state in starts]), np.array([seed for seed, _ in starts], np.uint32))  # type: ignore[arg-type]
        if not observed:
            return slots
        batches = np.arange(len(starts) + -len(starts) % env.num_envs).reshape(-1, env.num_envs)
        parts = [env.observe(take(slots.env, rows % len(starts)), rows < len(starts)) for rows in batches]
        return slots.replace(obs=jax.tree.map(lambda *rows: np.concatenate(rows)[: len(starts)], *parts))


class Pool(struct.PyTreeNode):
    """Starts that free slots take in order. If more are `available` than it has rows, it goes round again."""

    starts: Slots
    available: jax.Array  # int32 []
    taken: jax.Array  # int32 []

    @classmethod
    def of(cls, starts: Slots, capacity: int) -> Self:
        """Pad `starts` on the host to `capacity` rows, so that pools of one capacity share compiled code."""
        count = len(starts.seed)
        return cls(take(starts, np.arange(capacity) % count), np.int32(count), np.int32(0))  # type: ignore[arg-type]

    def free_slots(self, count: int) -> Slots:
        slots = take(self.starts, np.zeros(count, int))
        return slots.replace(env=slots.env.replace(terminated=np.ones(count, bool)))

    def restart(self, slots: Slots, free: jax.Array) -> tuple[Slots, jax.Array]:
        """Give each `free` slot the next start, while any is left. Returns also the mask of those that got one.

        The caller adds their number to `taken`.
        """
        capacity = len(self.starts.seed)
        order = self.taken + jnp.cumsum(free) - 1
        would_repeat = (order >= capacity) & (self.starts.seed[order % capacity] == slots.seed)
        restarted = free & (order < self.available)
        return select(restarted, take(self.starts, (order + would_repeat) % capacity), slots), restarted


class StartQueue:
    """The host's side of a pool, which it fills from a stream of starts."""

    def __init__(self, env: Env, starts: Iterable[Start], capacity: int, observed: bool):
        self._env = env
        self._starts = iter(starts)
        self._capacity = capacity
        self._observed = observed
        self._waiting: list[Start] = []
        self.has_run_out = False

    def refill(self, taken: int = 0) -> Pool:
        """Return a pool without the starts that were `taken` from the previous one, and with fresh ones added."""
        room = self._capacity - len(self._waiting) + taken
        fresh = list(itertools.islice(self._starts, room))
        self.has_run_out = len(fresh) < room
        self._waiting = self._waiting[taken:] + fresh
        return Pool.of(Slots.of(self._env, self._waiting, self._observed), self._capacity)


def warmed_up(env: Env, seeds: Iterable[int], size: int | None = None) -> Iterator[Start]:
    """Yield each seed's start. They are made `size` at a time, when they are needed.

    A batch needs no warm-up if the one before it had all its layouts, as in a task that has only one.
    """
    seeds = iter(seeds)
    size = size or env.num_envs
    starts: dict[str, EnvState] = {}
    while batch := list(itertools.islice(seeds, size)):
        layouts = env.layouts(batch).contents()
        if not starts.keys() >= set(layouts):
            states = jax.device_get(env.warm_up(batch + batch[-1:] * (size - len(batch))))
            starts = {layout: take(states, row) for row, layout in enumerate(layouts)}
        yield from ((seed, starts[layout]) for seed, layout in zip(batch, layouts, strict=True))


def training_seeds(rng: np.random.Generator) -> Iterator[int]:
    """Yield seeds without end, and never one that is kept for scoring."""
    while True:
        yield int(rng.integers(EVALUATION_SEEDS.stop, 2**32))


def training_starts(env: Env, seed: int, skipped: int) -> Iterator[Start]:
    """Return a run's endless stream of starts, less the first `skipped`. It always warms up in the same batches."""
    size = max(env.num_envs, _LEAST_HOST_BATCH) if env.engine.on_host else env.num_envs
    seeds = itertools.islice(training_seeds(np.random.default_rng(seed)), skipped - skipped % size, None)
    starts = warmed_up(env, seeds, size)
    return itertools.islice(_ahead(starts, size) if env.engine.on_host else starts, skipped % size, None)


def _ahead(starts: Iterator[Start], size: int) -> Iterator[Start]:
    """While one batch is in use, a thread warms up the next on the host."""
    worker = ThreadPoolExecutor(1, "warm-up")

    def take_batch() -> list[Start]:
        return list(itertools.islice(starts, size))

    batch = run_on_host(take_batch)
    while True:
        coming = worker.submit(run_on_host, take_batch)
        yield from batch
        batch = coming.result()
