"""The online loop, which runs steps on the device or from the host and restarts the episodes that end."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.hardware import run_on_host
from mjxbigym.replay import ReplayState
from mjxbigym.state import EnvState
from mjxbigym.training.learning import Learner, Tally
from mjxbigym.training.online_step import LoopState, OnlineStep
from mjxbigym.training.starts import training_starts


class HostChunk:
    """`OnlineStep.chunk` for the native engine, whose physics runs on the host while the device updates.

    Python waits only for actions and for the physics, so the device always has work queued.
    """

    def __init__(self, env: Env, learner: Learner, step: OnlineStep):
        self._env, self._devices = env, learner.devices
        self._act = jax.jit(step.act)
        self._update = learner.jit_within_memory(step.update)
        self._store = jax.jit(step.store, donate_argnums=0)
        self._physics = ThreadPoolExecutor(1, "physics")

    def __call__(self, state: LoopState, tally: Tally, granted: int) -> tuple[LoopState, Tally]:
        agent, state = state.agent, state.replace(agent=None)
        while granted:
            actor, action = self._act(agent, state.actor, state.observation, state.key)
            stepping = self._physics.submit(run_on_host, self._env.drive, state.env, action)
            updates = min(self._env.num_envs, granted)
            for _ in range(updates):
                agent, tally = self._update((agent, tally), state.replay, state.key)
            stepped = stepping.result()
            env = self._devices.replicate(jax.device_put(stepped))
            state, tally = self._store(state, tally, actor, action, env, self._env.observe(env))
            granted = 0 if stepped.done[:updates].any() else granted - updates
        return state.replace(agent=agent), tally


class OnlineLoop:
    """Runs chunks of steps. A chunk stops early when an episode ends, because layouts are drawn on the host."""

    def __init__(self, env: Env, learner: Learner, stored: ReplayState, seed: int):
        self._env, self._learner, self._seed = env, learner, seed
        self.replay = learner.replay
        step = OnlineStep(env, learner)
        self._begin = jax.jit(step.begin_episodes, donate_argnums=0)
        self._chunk: Callable[..., tuple[LoopState, Tally]] = (
            HostChunk(env, learner, step) if env.engine.on_host else learner.jit_within_memory(step.chunk)
        )

        self._starts = training_starts(env, seed, skipped=0)
        everywhere = np.ones(env.num_envs, bool)
        seeds, starts = self._take_starts(everywhere)
        state = learner.devices.replicate(step.initial_state(stored, starts, jax.random.key(seed)))
        self.state: LoopState = self._begin(state, starts, env.observe(starts), seeds, everywhere)
        self._no_updates = jax.device_get(learner.no_updates(self.state.agent, self.state.replay))

    @property
    def agent_state(self) -> Any:
        return self.state.agent

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        """Take up to `granted` interactions. Episodes that ended are reported, and replaced by new ones."""
        tally = self._learner.devices.replicate(jax.tree.map(jnp.array, self._no_updates))
        self.state, tally = self._chunk(self.state, tally, granted)
        done = np.array(self.state.env.done)
        finished = self._episodes(done)
        if finished:
            seeds, starts = self._take_starts(done)
            self.state = self._begin(self.state, starts, self._env.observe(starts), seeds, done)
        return jax.device_get(tally), finished

    def unfinished(self) -> list[Episode]:
        return self._episodes(np.array(self.state.env.steps) > 0)

    def snapshot(self) -> tuple[LoopState, ReplayState]:
        return self.state.replace(replay=None), self.state.replay

    def restore(self, progress: LoopState, stored: ReplayState) -> None:
        self.state = self._learner.devices.replicate(progress.replace(replay=stored))
        self._starts = training_starts(self._env, self._seed, skipped=int(progress.started))

    def _episodes(self, mask: np.ndarray) -> list[Episode]:
        recording = self.state.recording
        env = self.state.env
        seeds = np.array(self.state.actor.seed).tolist()
        return [recording.episode(env, slot, seeds[slot]) for slot in np.flatnonzero(mask).tolist()]

    def _take_starts(self, mask: np.ndarray) -> tuple[np.ndarray, EnvState]:
        """Seeds and states, whose rows in `mask` are fresh episodes."""
        fresh = [(np.uint32(seed), start) for seed, start in itertools.islice(self._starts, mask.sum())]
        return self._learner.devices.replicate(jax.tree.map(lambda *rows: np.stack(rows)[np.cumsum(mask) - 1], *fresh))
