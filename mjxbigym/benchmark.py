"""How fast this machine steps, draws and updates."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.agents.actor import Actor
from mjxbigym.env import Env, EnvState, make
from mjxbigym.errors import check_within
from mjxbigym.progress import say
from mjxbigym.replay import Replay
from mjxbigym.rollout import IdlePolicy
from mjxbigym.sim.engines import choose_engine
from mjxbigym.training.learning import learn
from mjxbigym.types import Scaling

State = TypeVar("State")


@dataclass
class BenchConfig:
    agent: Any
    preset: str
    task: str
    engines: list[str]
    num_envs: int
    physics: str
    wbc: str
    max_contacts: int | None
    seconds: float

    def __post_init__(self) -> None:
        check_within("seconds", self.seconds, 0, 3600)
        for engine in self.engines:
            choose_engine(engine, self.physics)


@dataclass(frozen=True)
class Timing:
    work: str
    first_call: float  # s, compilation included
    seconds: float  # the median of the later calls
    steps: int | None  # control steps in a call


def run_benchmark(config: BenchConfig) -> Iterator[Timing]:
    # Every engine starts from the same standing robots, which the native engine warms up.
    native = make(config.task, config.num_envs, "native", config.wbc, config.physics)
    start = native.reset(range(config.num_envs))
    for engine in config.engines:
        say(f"Timing {engine}")
        env = Env(native.task, config.num_envs, engine, native.wbc, config.physics, config.max_contacts)
        yield from _time_steps(env, start, config.seconds)
    say(f"Timing the update of {config.agent.name}")
    yield _time_update(config, native)


def _time_steps(env: Env, start: EnvState, seconds: float) -> Iterator[Timing]:
    _, standing = IdlePolicy(env).act(None, start)

    def step(state: EnvState) -> EnvState:
        return env.step(state.replace(steps=start.steps), standing)  # the time limit never ends the episodes

    def step_and_draw(state: EnvState) -> EnvState:
        state = step(state)
        jax.block_until_ready(env.observe(state))
        return state

    yield Timing(env.engine_name, *_time(step, start, seconds), env.num_envs)
    yield Timing(f"{env.engine_name} with cameras", *_time(step_and_draw, start, seconds), env.num_envs)


def _time_update(config: BenchConfig, env: Env) -> Timing:
    """Sampling and augmentation included. The replay is blank, which does not change the work."""
    scaling = Scaling(jnp.zeros(env.state_size), jnp.ones(env.state_size), env.action_low, env.action_high)
    actor = Actor(config.agent.build(env.action_size), config.agent, scaling)
    replay = Replay(env.state_size, env.action_size, recorded_rows=2000)
    stored = replay.close_recorded(replay.init(), [np.zeros((199, env.action_size), np.float32)] * 10, 1.0, True)
    key = jax.random.key(0)
    state = jax.jit(actor.agent.init)(actor.init(jnp.zeros(1, jnp.uint32)).stack, key)
    update = jax.jit(lambda state, stored: learn(actor, replay, state, stored, key)[0], donate_argnums=0)
    work = f"{config.agent.name} update (preset={config.preset})"
    return Timing(work, *_time(lambda state: update(state, stored), state, config.seconds), None)


def _time(advance: Callable[[State], State], state: State, seconds: float) -> tuple[float, float]:
    """The first call's duration, and the median of at least one more, repeated for `seconds`."""
    durations: list[float] = []
    while len(durations) < 2 or sum(durations[1:]) < seconds:
        started = time.perf_counter()
        state = jax.block_until_ready(advance(state))
        durations.append(time.perf_counter() - started)
    return durations[0], statistics.median(durations[1:])
