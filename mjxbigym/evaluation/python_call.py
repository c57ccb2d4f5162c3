"""Scoring any callable from Python, by the same rollout and into the same files as `mjxbigym evaluate`."""

import tempfile
import uuid
from pathlib import Path
from typing import Any

from mjxbigym.env import EnvConfig
from mjxbigym.errors import check_count
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.evaluator import evaluate
from mjxbigym.evaluation.jobs import EvalJob, make_entry, make_env
from mjxbigym.policies.callback import Callback, CallbackPolicy
from mjxbigym.policies.loaded import LoadedPolicy
from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS
from mjxbigym.results.scores import Score
from mjxbigym.rollout.video import Film
from mjxbigym.tasks import get_task
from mjxbigym.tasks.task import Task


def score(
    policy: Callback,
    task: str | Task,
    *,
    method: str = "callable",
    episodes: int = EVALUATION_EPISODES,
    seed_base: int = EVALUATION_SEEDS.start,
    frame_stack: int = 1,
    out: str | Path | None = None,
    **settings: Any,
) -> Score:
    """`policy` maps an observation, as `make_gym` gives it, to an action in [-1, 1].

    If it has a `reset` method, that is called before each episode. It may remember things, so episodes are played one
    at a time. With `out`, the results are kept there. Once complete, they replace any of this `method` and task.
    `settings` are those of `make`. For what `load_policy` returns, they default to its run's.
    """
    check_count("frame_stack", frame_stack)
    task = get_task(task)
    if isinstance(policy, LoadedPolicy):
        settings = policy.settings | ({"renderer": "auto"} if "scene" in settings else {}) | settings
    with tempfile.TemporaryDirectory() as scratch:
        config = EvaluateConfig(
            policy=PolicyConfig(method, ""),
            runs=None,
            task=task.name,
            checkpoints="last_five",
            episodes=episodes,
            seed_base=seed_base,
            num_envs=1,
            **vars(EnvConfig.of({}, **settings)),
            platform="auto",
            devices=1,
            video=bool(out),
            film=Film(),
            trace=bool(out),
            states=bool(out),
            latency=False,
            recorded_episodes=1,
            on_change="stop",
            out=str(out or scratch),
        )
        env = make_env(config, task)
        identity = uuid.uuid4().hex  # nothing says whether a callable has changed
        entry = make_entry(config, env, method, identity, reference="protocol")
        (result,), _ = evaluate(config, [[EvalJob(entry, env, lambda _: CallbackPolicy(env, policy, frame_stack))]])
    return result
