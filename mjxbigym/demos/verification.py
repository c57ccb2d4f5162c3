"""Checking demonstrations by taking their actions again from their first states, with no feedback."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mjxbigym.demos.datasets.reading import Arrays
from mjxbigym.demos.datasets.snapshots import from_snapshot
from mjxbigym.env import Env, EnvState
from mjxbigym.env.episode import Episode
from mjxbigym.protocol import HOLD_STEPS, Outcome
from mjxbigym.rollout.host_loop import Policy, play_starts
from mjxbigym.rollout.starts import warmed_up
from mjxbigym.sim import joints


@dataclass(frozen=True)
class Replayed:
    seed: int
    success: bool
    drift: float  # m, the farthest that the pelvis got from its recorded path
    overflows: int


class _Playback(Policy):
    """After a demonstration's end, its last action stands."""

    def __init__(self, demos: Sequence[Episode]):
        self._actions = [demo.action for demo in demos]
        self._playing: dict[int, np.ndarray] = {}

    def begin(self, slot: int, seed: int) -> None:
        self._playing[slot] = self._actions[seed]  # they go by their numbers, since a dataset may repeat a seed

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        steps = np.asarray(state.steps)
        return np.stack([self._playing[slot].take(steps[slot], axis=0, mode="clip") for slot in slots.tolist()])


def first_states(env: Env, demos: Sequence[Episode], snapshots: Sequence[Arrays]) -> list[EnvState]:
    """Start each from its snapshot or, where it has none, from its seed."""
    saved = [from_snapshot(env, demo, snapshot) for demo, snapshot in zip(demos, snapshots, strict=True)]
    fresh = warmed_up(env, [demo.seed for demo, state in zip(demos, saved, strict=True) if state is None])
    return [next(fresh)[1] if state is None else state for state in saved]


def replay_demos(env: Env, demos: Sequence[Episode], snapshots: Sequence[Arrays]) -> list[Replayed]:
    """Replay them on the engine of `env`. A replay may take one hold longer than the longest demonstration."""
    task = replace(env.task, time_limit=min(env.task.time_limit, max(map(len, demos)) + HOLD_STEPS))
    env = env.replace(task)
    results = []
    for episode, _ in play_starts(env, _Playback(demos), enumerate(first_states(env, demos, snapshots))):
        demo = demos[episode.seed]
        steps = min(len(episode.qpos), len(demo.qpos))
        offsets = (episode.qpos[:steps] - demo.qpos[:steps])[:, joints.PELVIS_POSITION]
        drift = float(np.linalg.norm(offsets, axis=1).max())
        results.append(Replayed(demo.seed, episode.outcome == Outcome.SUCCESS, drift, episode.overflows))
    return results
