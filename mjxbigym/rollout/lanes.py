"""Playing several checkpoints side by side, as lanes of the collector. The batch shrinks as their episodes end."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.rollout.collector import Collector, CollectorState, DevicePolicy
from mjxbigym.rollout.recorder import Recording
from mjxbigym.rollout.starts import Pool, Slots, warmed_up
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.limits import bytes_of
from mjxbigym.runtime.tracing import merge_axes
from mjxbigym.types import Weights, stack, take

_LEAST_SEEDS = 200  # whose starts are held at once
_MOST_WEIGHT_BYTES = 4e9  # of all lanes on a device
_FEWEST_SLOTS = 4
_SHRINKAGE = 5  # from one size to the next; each size is compiled once


@dataclass(frozen=True)
class Assignment:
    """The seeds that one checkpoint is to play. Its weights are loaded only when its turn comes."""

    load: Callable[[], Weights]
    seeds: Sequence[int]


class Lanes:
    """`env` is on one device, and its `num_envs` is the most episodes that all `devices` together play at once."""

    def __init__(self, env: Env, policy: DevicePolicy, devices: Devices):
        self._env = env
        self._devices = devices
        self.collector = Collector(env, policy, devices)

    def play(self, assignments: Sequence[Assignment]) -> Iterator[tuple[int, Episode]]:
        """Yield each episode as it ends, with the number of its assignment. A seed warms up once for all."""
        env = self._env
        seeds = sorted({seed for assignment in assignments for seed in assignment.seeds})
        most_lanes = max(int(_MOST_WEIGHT_BYTES // max(bytes_of(assignments[0].load()), 1)), 1)
        for block in np.array_split(seeds, math.ceil(len(seeds) / max(env.num_envs, _LEAST_SEEDS))):
            starts = Slots.of(env, list(warmed_up(env, block.tolist(), min(env.num_envs, len(block)))), observed=True)
            # Each device has a lane of each checkpoint. A share is a checkpoint's number and its rows of `starts`.
            count = self._devices.count
            shares = [
                (number, rows)
                for number, assignment in enumerate(assignments)
                for rows in np.array_split(np.flatnonzero(np.isin(block, assignment.seeds)), count)
                if len(rows)
            ]
            capacity = max(len(rows) for _, rows in shares)
            size = min(capacity, math.ceil(env.num_envs / count))
            width = count * min(max(env.num_envs // count // size, 1), math.ceil(len(shares) / count), most_lanes)
            for first in range(0, len(shares), width):
                wave = shares[first : first + width]
                lanes = [self.collector.init(Pool.of(take(starts, rows), capacity), size) for _, rows in wave]
                weights = [assignments[number].load() for number, _ in wave]
                for lane, episode in self._play_wave(lanes, weights, width):
                    yield wave[lane][0], episode

    def _play_wave(self, lanes: list[CollectorState], each: list[Weights], width: int) -> Iterator[tuple[int, Episode]]:
        """If there are fewer `lanes` than `width`, the rest are filled with copies that have no starts."""
        idle = lanes[0].replace(pool=lanes[0].pool.replace(available=np.int32(0)))
        spare = width - len(lanes)
        weights = self._devices.by_row(jax.tree.map(lambda *leaves: jnp.stack(leaves), *each, *each[:1] * spare))
        each.clear()
        state, _ = self.collector.restart(self._devices.by_row(jax.device_put(stack(lanes + [idle] * spare))))
        size = state.slots.seed.shape[1]
        recording = Recording.empty(self._env, width * size)
        slots = np.arange(width * size).reshape(width, size)  # where each row's episode is in `recording`
        while (playing := ~np.asarray(state.slots.env.done)).any():
            lanes_kept, slots_kept = self._kept(playing, np.asarray(state.pool.taken < state.pool.available))
            if not np.array_equal(kept := np.take_along_axis(slots[lanes_kept], slots_kept, axis=1), slots):
                if len(kept) < len(slots):
                    weights = self._devices.by_row(take(weights, lanes_kept))
                state = self._devices.by_row(_rearranged(state, lanes_kept, slots_kept))
                slots = kept
            state, steps = self.collector.chunk(weights, state)
            for step in steps:
                for slot, episode in recording.add(merge_axes(step), slots.ravel()).items():
                    yield slot // size, episode

    def _kept(self, playing: np.ndarray, has_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose the lanes to keep and, for each, the slots to keep, with those that are `playing` first."""
        lanes = np.arange(len(playing))
        if playing.any(1).sum() <= self._devices.count < len(playing):
            lanes = np.argsort(~playing.any(1), kind="stable")[: self._devices.count]
        needed = playing.shape[1] if has_starts.any() else playing.sum(1).max()
        size = min(size for size in _sizes(playing.shape[1]) if size >= needed)
        return lanes, np.argsort(~playing[lanes], axis=1, kind="stable")[:, :size]


def _sizes(size: int) -> Iterator[int]:
    """Yield the numbers of slots that a lane of this `size` may shrink through, such as 100, 20 and 4."""
    yield size
    while size > _FEWEST_SLOTS:
        size = _FEWEST_SLOTS * math.ceil(size / _SHRINKAGE / _FEWEST_SLOTS)
        yield size


@jax.jit
def _rearranged(state: CollectorState, lanes: jax.Array, slots: jax.Array) -> CollectorState:
    kept, carry = take((state.slots, state.carry), (lanes[:, None], slots))
    return CollectorState(kept, take(state.pool, lanes), carry)
