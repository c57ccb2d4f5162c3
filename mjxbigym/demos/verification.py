"""Checking demonstrations by taking their actions again from their seeds, with no feedback."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.episode import Episode
from mjxbigym.protocol import HOLD_STEPS, Outcome
from mjxbigym.rollout import Policy, play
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
        self._actions = {demo.seed: demo.action for demo in demos}
        self._playing: dict[int, np.ndarray] = {}

    def begin(self, slot: int, seed: int) -> None:
        self._playing[slot] = self._actions[seed]

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        steps = np.asarray(state.steps)
        return np.stack([self._playing[slot].take(steps[slot], axis=0, mode="clip") for slot in slots.tolist()])


def replay_demos(env: Env, demos: Sequence[Episode]) -> list[Replayed]:
    """On the engine of `env`. A replay may take one hold longer than the longest demonstration."""
    task = replace(env.task, time_limit=min(env.task.time_limit, max(map(len, demos)) + HOLD_STEPS))
    env = Env(task, env.num_envs, env.engine_name, env.wbc, env.physics, env.max_contacts)
    recorded, results = {demo.seed: demo.qpos for demo in demos}, []
    for episode in play(env, _Playback(demos), list(recorded)):
        steps = min(len(episode.qpos), len(recorded[episode.seed]))
        offsets = (episode.qpos[:steps] - recorded[episode.seed][:steps])[:, joints.PELVIS_POSITION]
        drift = float(np.linalg.norm(offsets, axis=1).max())
        results.append(Replayed(episode.seed, episode.outcome == Outcome.SUCCESS, drift, episode.overflows))
    return results
