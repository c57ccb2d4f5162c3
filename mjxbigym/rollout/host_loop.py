"""Playing a policy that runs on the host: a script, a server, a program or a callable."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import jax
import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import Env, EnvState, actions
from mjxbigym.env.episode import Episode
from mjxbigym.rollout.collector import Collector
from mjxbigym.rollout.recorder import Recording
from mjxbigym.rollout.starts import Start, StartQueue, warmed_up


@dataclass(frozen=True)
class Call:
    """One request to a server."""

    step: int
    request_id: str | None
    inference_ms: float | None  # as the server reports it
    e2e_ms: float


@dataclass
class PolicyDiagnostics:
    """What a policy reports about one episode."""

    error_type: str | None = None  # why it gave the episode up
    error_message: str | None = None
    counts: bool = True  # false if the fault was not the policy's, such as a lost connection
    seconds: float | None = None  # spent waiting for it
    clipped_share: float | None = None
    calls: list[Call] = field(default_factory=list)


class Policy(abc.ABC):
    """Plays episodes in the slots of a batch, and keeps what it must remember of each by its slot."""

    broken = False  # if true, it is given no more episodes

    def begin(self, slot: int, seed: int) -> None:  # noqa: B027  (a policy need not remember anything)
        """An episode starts in this slot."""

    @abc.abstractmethod
    def act(self, state: EnvState, slots: np.ndarray) -> ArrayLike:
        """Return normalised, unclipped actions [len(slots), A]. A row that is not finite gives its episode up."""

    def diagnostics(self, slot: int) -> PolicyDiagnostics:
        """Report on the episode that has just ended in this slot."""
        return PolicyDiagnostics()

    def close(self) -> None:  # noqa: B027
        """Let go of any process or connection."""


def normalize_on_host(env: Env, physical: ArrayLike | Sequence[np.ndarray]) -> np.ndarray:
    """`env.normalize_action` in NumPy, where a new number of rows needs no compiling."""
    return actions.normalize(np.asarray(physical, np.float32), np.asarray(env.action_low), np.asarray(env.action_high))


def play(env: Env, policy: Policy, seeds: Iterable[int]) -> Iterator[Episode]:
    """Play every seed exactly once, and yield the episodes as they end."""
    return (episode for episode, _ in play_starts(env, policy, warmed_up(env, seeds)))


def play_starts(env: Env, policy: Policy, starts: Iterable[Start]) -> Iterator[tuple[Episode, PolicyDiagnostics]]:
    """A slot takes the next start as soon as its episode has ended. One that was given up has the outcome `RUNNING`."""
    size = env.num_envs
    queue = StartQueue(env, starts, 2 * size, observed=False)
    collector = Collector(env)
    recording = Recording.empty(env, size)
    state = collector.init(queue.refill(), size)
    playing = np.zeros(size, bool)
    while True:
        if not playing.all() and state.pool.taken < state.pool.available and not policy.broken:
            if state.pool.taken >= size and not queue.has_run_out:
                state = state.replace(pool=queue.refill(int(state.pool.taken)))
            state, restarted = jax.device_get(collector.restart(state))
            playing |= restarted
            for slot in np.flatnonzero(restarted).tolist():
                policy.begin(slot, int(state.slots.seed[slot]))
        if not playing.any():
            return
        action = np.zeros((size, env.action_size), np.float32)
        action[playing] = policy.act(state.slots.env, np.flatnonzero(playing))
        state, step = collector.apply(state, action)
        for slot, episode in recording.add(step).items():
            playing[slot] = False
            yield episode, policy.diagnostics(slot)
