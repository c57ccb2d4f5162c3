"""The rows on the Python interfaces that step an environment. Their baseline is a `scan` of the same steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.timing import Row, Work, race
from mjxbigym.benchmark.workloads import standing
from mjxbigym.env import Env
from mjxbigym.gym import make_gym, make_gym_vector
from mjxbigym.protocol import CAMERAS
from mjxbigym.rollout.autoreset import AutoReset
from mjxbigym.tasks import get_task

_STEPS = 50  # in each piece of work, and in each episode of the environments that restart
_LARGE = 100  # environments
_RESTARTING = ("make_autoreset", "make_gym_vector")


def interfaces(config: BenchConfig) -> Iterator[Row]:
    """They play the last task. Where slots restart, their episodes are short and end on different steps."""
    task = get_task(config.tasks[-1])
    for size in sorted({min(config.sizes), min(max(config.sizes), _LARGE)}):
        for cameras in (list(CAMERAS), []):
            env = config.env(task, size, cameras=cameras)
            works = {
                "scan of env.step": scanned(env),
                "Env in a Python loop": _looped(env),
                "make_autoreset": _auto_reset(env.replace(replace(task, time_limit=_STEPS))),
                "make_gym_vector": _gym_vector(env),
            }
            if size == 1:
                works["make_gym"] = _gym(env)
            scan, *others = race(works, config.rounds, config.seconds)
            work = f"{task.name} x {size}, {len(cameras)} cameras"
            for series in others:
                yield Row(work, "steps/s", series, scan, at_least=0.85 if series.label in _RESTARTING else None)


def scanned(env: Env) -> Work:
    """Step and observe, in one compiled loop."""
    return _scan(env, env.step, env.reset(0), lambda state: state)


def _scan(env: Env, step: Callable[..., Any], start: Any, observed: Callable[[Any], Any], go_on: bool = False) -> Work:
    action = standing(env)

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        state = step(state, action)
        return state, env.observe(observed(state))

    run = jax.jit(partial(jax.lax.scan, advance, length=_STEPS))

    def play() -> float:
        nonlocal start
        end, _ = jax.block_until_ready(run(start))
        start = end if go_on else start
        return _STEPS * env.num_envs

    return play


def _looped(env: Env) -> Work:
    start = env.reset(0)
    action = standing(env)

    def play() -> float:
        state = start
        for _ in range(_STEPS):
            state = env.step(state, action)
            jax.block_until_ready(env.observe(state))
        return _STEPS * env.num_envs

    return play


def _auto_reset(env: Env) -> Work:
    vec = AutoReset(env)
    start = vec.reset(jax.random.key(0))
    return _scan(env, vec.step, start.replace(env=_staggered(start.env)), lambda state: state.env, go_on=True)


def _gym_vector(env: Env) -> Work:
    """It restarts on the same step, which is the dearer way: the final observation is rendered too."""
    gym = make_gym_vector(
        env.task, env.num_envs, max_episode_steps=_STEPS, autoreset_mode="SameStep", **vars(env.config)
    )
    gym.reset(seed=0)
    gym.state = _staggered(gym.state)
    return partial(_step_gym, gym, standing(env), None, env.num_envs)


def _gym(env: Env) -> Work:
    gym = make_gym(env.task, **vars(env.config))
    gym.reset(seed=0)
    return partial(_step_gym, gym, standing(env)[0], gym.state, 1)


def _step_gym(gym: Any, action: np.ndarray, start: Any, size: int) -> float:
    gym.state = gym.state if start is None else start
    for _ in range(_STEPS):
        gym.step(action)
    return _STEPS * size


def _staggered(state: Any) -> Any:
    return state.replace(steps=state.steps + np.arange(len(state.steps), dtype=np.int32) % _STEPS)
