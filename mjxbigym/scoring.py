"""Scoring any callable from Python, by the same rollout and into the same files as `mjxbigym evaluate`."""

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jax.typing import ArrayLike

from mjxbigym.env import Env
from mjxbigym.errors import UserError, check_count
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.entrants import Entrant, make_entry, make_env
from mjxbigym.evaluation.observing import observe_on_host
from mjxbigym.evaluation.run import evaluate
from mjxbigym.evaluation.video import Film
from mjxbigym.gym import FrameStack
from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS
from mjxbigym.reports.scores import Score
from mjxbigym.rollout import Policy
from mjxbigym.state import EnvState
from mjxbigym.tasks import get_task
from mjxbigym.tasks.task import Task

Callback = Callable[[dict[str, np.ndarray]], ArrayLike]


def score(
    policy: Callback,
    task: str | Task,
    *,
    method: str = "callable",
    episodes: int = EVALUATION_EPISODES,
    seed_base: int = EVALUATION_SEEDS.start,
    frame_stack: int = 1,
    engine: str = "auto",
    wbc: str = "auto",
    physics: str = "auto",
    scene: str = "simple",
    renderer: str = "auto",
    out: str | Path | None = None,
) -> Score:
    """`policy` maps an observation, as `make_gym` gives it, to an action in [-1, 1].

    If it has a `reset` method, that is called before each episode. It may remember things, so episodes are played one
    at a time. With `out`, the results are kept there. Once complete, they replace any of this `method` and task.
    """
    check_count("frame_stack", frame_stack)
    task = task if isinstance(task, Task) else get_task(task)
    with tempfile.TemporaryDirectory() as scratch:
        config = EvaluateConfig(
            policy=PolicyConfig(method, ""),
            runs=None,
            task=task.name,
            checkpoints="last_five",
            episodes=episodes,
            seed_base=seed_base,
            num_envs=1,
            engine=engine,
            physics=physics,
            scene=scene,
            renderer=renderer,
            wbc=wbc,
            max_contacts=None,
            platform="auto",
            devices=1,
            video=bool(out),
            film=Film(),
            trace=bool(out),
            latency=False,
            recorded_episodes=1,
            on_change="stop",
            out=str(out or scratch),
        )
        env = make_env(config, task)
        identity = uuid.uuid4().hex  # nothing says whether a callable has changed
        entry = make_entry(config, env, method, identity, reference="protocol")
        (result,), _ = evaluate(config, [[Entrant(entry, env, lambda _: _Called(env, policy, frame_stack))]])
    return result


class _Called(Policy):
    def __init__(self, env: Env, callback: Callback, frames: int):
        self._env, self._callback, self._stack = env, callback, FrameStack(frames)

    def begin(self, slot: int, seed: int) -> None:
        self._fresh = True
        getattr(self._callback, "reset", lambda: None)()

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        (seen,) = observe_on_host(self._env, state, slots)
        stacked = self._stack.push(np.asarray(seen.rgb)[None], np.asarray(seen.state)[None], np.array([self._fresh]))
        action = np.asarray(self._callback({key: rows[0] for key, rows in stacked.items()}), np.float32)
        self._fresh = False
        if action.shape != (self._env.action_size,):
            raise UserError(
                f"The policy must return {self._env.action_size} values, not an array of shape {action.shape}."
            )
        return np.where(np.isfinite(action), np.clip(action, -1, 1), np.nan)[None]
