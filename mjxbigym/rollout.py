"""The one loop that plays policies on seeds, for scoring and for making demonstrations.

A slot takes the next episode as soon as its own has ended, so the batch stays full, across policies too.
"""

import abc
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from mjxbigym import actions
from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.state import EnvState


@dataclass(frozen=True)
class Call:
    """One request to a server."""

    step: int
    request_id: str | None
    inference_ms: float | None  # as the server reports it
    e2e_ms: float


@dataclass
class Account:
    """What a policy has to say of one episode."""

    error_type: str | None = None  # why it gave the episode up
    error_message: str | None = None
    counts: bool = True  # false if the fault was not the policy's, such as a lost connection
    seconds: float | None = None  # spent waiting for it
    clipped_share: float | None = None
    calls: list[Call] = field(default_factory=list)


class Policy(abc.ABC):
    """Plays episodes in some slots of a batch, and keeps what it must remember of each by its slot."""

    broken = False  # if true, it should be given no more episodes

    def begin(self, slot: int, seed: int) -> None:  # noqa: B027  (a policy need not remember anything)
        """An episode starts in this slot."""

    @abc.abstractmethod
    def act(self, state: EnvState, slots: np.ndarray) -> ArrayLike:
        """Normalised actions [len(slots), A], which are not clipped. A row that is not finite gives its episode up."""

    def account(self, slot: int) -> Account:
        """Of the episode that has just ended in this slot."""
        return Account()

    def close(self) -> None:  # noqa: B027
        """Let go of any process or connection."""


class IdlePolicy(Policy):
    """Keeps standing as in the warm-up: the baseline that must never succeed."""

    def __init__(self, env: Env):
        self._action = normalize_on_host(env, actions.standing_action(env.action_size))

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        return np.tile(self._action, (len(slots), 1))


def normalize_on_host(env: Env, physical: ArrayLike | Sequence[np.ndarray]) -> np.ndarray:
    """`env.normalize_action` on the host, where a new number of rows needs no compiling."""
    return actions.normalize(np.asarray(physical, np.float32), np.asarray(env.action_low), np.asarray(env.action_high))


def warmed_up(env: Env, seeds: Iterable[int], size: int | None = None) -> Iterator[tuple[int, EnvState]]:
    """Each seed with its first state, as one row on the host. They are made `size` at a time, when needed.

    A batch needs no warm-up if the one before it had all its layouts, as in a task that has only one.
    """
    seeds, size = iter(seeds), size or env.num_envs
    starts: dict[bytes, EnvState] = {}
    while batch := list(itertools.islice(seeds, size)):
        layouts = [b"".join(part.tobytes() for part in env.lay_out(seed)) for seed in batch]
        if not starts.keys() >= set(layouts):
            states = jax.device_get(env.warm_up(batch + batch[-1:] * (size - len(batch))))
            starts = {layout: jax.tree.map(itemgetter(row), states) for row, layout in enumerate(layouts)}
        yield from ((seed, starts[layout]) for seed, layout in zip(batch, layouts, strict=True))


def play(env: Env, policy: Policy, seeds: Sequence[int]) -> Iterator[Episode]:
    """Play every seed exactly once. Episodes are yielded as they end."""
    return (episode for _, _, episode in play_all(env, ((policy, seed) for seed in seeds), seeds))


def play_all(
    env: Env, jobs: Iterable[tuple[Policy, int]], seeds: Iterable[int], given: Mapping[int, EnvState] | None = None
) -> Iterator[tuple[Any, int, Episode]]:
    """Yields each job's policy, slot and episode. One that was given up has the outcome `RUNNING`.

    `jobs` is read only as slots fall free. `seeds` are all that it names, and each warms up once for all policies,
    unless its first state is `given`.
    """
    jobs, coming, starts = iter(jobs), warmed_up(env, dict.fromkeys(seeds)), dict(given or {})
    playing: dict[int, tuple[Policy, int]] = {}
    state, tape = None, _Tape(env)
    while True:
        free = [slot for slot in range(env.num_envs) if slot not in playing]
        begun = dict(zip(free, jobs, strict=False))
        for slot, (policy, seed) in begun.items():
            while seed not in starts:
                starts.update([next(coming)])
            policy.begin(slot, seed)
        playing |= begun
        if not playing:
            return
        if begun or state is None:
            state = _with_rows(env, state, {slot: starts[seed] for slot, (_, seed) in begun.items()}, playing)
            tape.record(state)

        action = _gather_actions(env, state, playing)
        given_up = ~np.isfinite(action).all(1)
        tape.record_action(state, action)
        before, state = state, env.drive(state, action)
        tape.record(state)
        for slot in np.flatnonzero(np.asarray(state.terminated) | np.asarray(state.truncated)).tolist():
            if slot in playing:
                policy, seed = playing.pop(slot)
                yield policy, slot, tape.episode(before if given_up[slot] else state, slot, seed)


def _gather_actions(env: Env, state: EnvState, playing: dict[int, tuple[Policy, int]]) -> np.ndarray:
    slots_of = defaultdict(list)
    for slot, (policy, _) in playing.items():
        slots_of[policy].append(slot)
    action = np.zeros((env.num_envs, env.action_size), np.float32)
    for policy, slots in slots_of.items():
        action[slots] = policy.act(state, np.array(slots))
    return action


def _with_rows(env: Env, state: EnvState | None, rows: dict[int, EnvState], playing: Iterable[int]) -> EnvState:
    """Slots that are not `playing` count as ended, which the engine may skip."""
    if state is None:
        state = jax.tree.map(lambda row: np.broadcast_to(row, (env.num_envs, *row.shape)), rows[0])
    fields = jax.tree.map(np.array, state)
    for slot, row in rows.items():
        for leaf, value in zip(jax.tree.leaves(fields), jax.tree.leaves(row), strict=True):
            leaf[slot] = value
    return env.devices.by_row(jax.device_put(fields.replace(terminated=~np.isin(range(env.num_envs), [*playing]))))


class _Tape:
    """The states and actions of the episodes in progress. Its pages take memory only once they are written."""

    def __init__(self, env: Env):
        rows, self._slots = (env.num_envs, env.task.time_limit + 1), np.arange(env.num_envs)
        widths = env.model.nq, env.model.nv, env.action_size
        self._qpos, self._qvel, self._action = (np.zeros((*rows, width), np.float32) for width in widths)
        self._lit = np.zeros((*rows, len(env.task.lamps)), bool)

    def record(self, state: EnvState) -> None:
        row = self._slots, np.asarray(state.steps)
        self._qpos[row], self._qvel[row], self._lit[row] = state.qpos, state.physics.qvel, state.lit

    def record_action(self, state: EnvState, action: np.ndarray) -> None:
        self._action[self._slots, np.asarray(state.steps)] = action

    def episode(self, state: EnvState, slot: int, seed: int) -> Episode:
        rows = np.asarray(state.steps)[slot] + 1
        qpos, qvel, lit, action = (f[slot, :rows].copy() for f in (self._qpos, self._qvel, self._lit, self._action))
        return Episode.ending_in(state, slot, seed, qpos=qpos, qvel=qvel, lit=lit, action=action[:-1])
