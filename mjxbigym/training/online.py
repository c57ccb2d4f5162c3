"""The online loop. At each step the collector plays, the agent is updated, and replay stores the step."""

import math
from fractions import Fraction
from functools import partial
from typing import Any, cast

import jax
import numpy as np
from flax import struct

from mjxbigym.env import Env, EnvState
from mjxbigym.env.episode import Episode
from mjxbigym.policies.actor import ActorCarry
from mjxbigym.policies.learned import ExploringPolicy
from mjxbigym.rollout.collector import Collected, Collector, CollectorState
from mjxbigym.rollout.recorder import Moment, Recording, Step
from mjxbigym.rollout.starts import Slots, StartQueue, training_starts
from mjxbigym.runs.budget import Budget
from mjxbigym.training.learner import Learner, StepMetrics
from mjxbigym.training.replay import ReplayState
from mjxbigym.types import Metrics, Observation, Transition, take

POOLED_STEPS = 3  # the pool holds a start for every slot at each of so many steps


class OnlineSnapshot(struct.PyTreeNode):
    """All that a run needs to continue, but for its replay. The names of the fields are those in its saved state."""

    agent: Any
    env: EnvState
    observation: Observation
    seed: jax.Array
    actor: ActorCarry
    recording: Recording
    key: jax.Array
    started: jax.Array  # int32 [], episodes so far


class OnlineLoop:
    """An update reads only earlier steps, so it runs beside the physics of its own step.

    The host reads each step one step late, so the device always has work queued.
    """

    state: CollectorState

    def __init__(
        self, env: Env, learner: Learner, replay_state: ReplayState, seed: int, updates_per_interaction: float = 1
    ):
        self._env = env
        self._learner = learner
        self._seed = seed
        self._update_ratio = Fraction(str(updates_per_interaction))
        self.replay = learner.replay
        self.collector = Collector(env, ExploringPolicy(learner.actor, learner.normalizer), with_terms=False)
        self._update = learner.jit_within_memory(self.update)
        self._store = jax.jit(partial(store_step, learner), donate_argnums=0)

        self._can_sample = jax.jit(lambda state: self.replay.eligible(state, learner.actor.config.horizon).any())
        agent_key, self._key = jax.random.split(jax.random.key(seed))
        self.agent_state = learner.init(agent_key)
        self._recording = Recording.empty(
            env, env.num_envs, min(env.task.time_limit, self.replay.lane_rows), with_terms=False
        )
        self._open_pool(started=0)
        self.state, restarted = self.collector.restart(self.state)
        self._count_starts(restarted)
        begin = jax.jit(partial(_begin, learner), donate_argnums=0)
        self.replay_state = begin(learner.devices.replicate(replay_state), self.state.slots.obs, restarted)
        self._no_losses = jax.device_get(learner.no_losses(self.agent_state, self.replay_state))

    def advance(self, budget: Budget, granted: int) -> StepMetrics:
        """Take `granted` interactions. If they do not fill the last step, only its first slots take part."""
        size = self._env.num_envs
        self._losses = self._learner.devices.replicate(jax.device_put(self._no_losses))
        unread: list[tuple[Budget, Step, jax.Array]] = []
        ended: list[tuple[Budget, Episode]] = []
        for first in range(0, granted, size):
            if self._unused < (1 + len(unread)) * size:
                ended += self._read(unread)
                self._refill()
            interactions = min(size, granted - first)
            updates = self._updates_due(budget.interactions, interactions)
            budget = budget.charge(interactions, updates)
            self._key, noise_key, update_key = _split_in_three(self._key)
            weights = self.agent_state, noise_key
            learn = partial(self._learn, updates, update_key)
            self.state, collected = self.collector.step(weights, self.state, np.arange(size) < interactions, learn)
            self.replay_state = self._store(self.replay_state, collected, self.state.slots.obs)
            ended += self._read(unread)
            unread.append((budget, collected.step, collected.restarted))
        ended += self._read(unread)
        return StepMetrics(budget, jax.device_get(self._losses), ended)

    def update(self, learnt: tuple[Any, Metrics], replay_state: ReplayState, key: jax.Array, number: int) -> Any:
        """Make the update of this `number` within a step. `learnt` is the agent's state and the sums of its losses."""
        return self._learner.update(learnt, replay_state, jax.random.fold_in(key, number))

    def unfinished(self) -> list[Episode]:
        now = jax.device_get(Moment.of(self.state.slots))
        return [self._recording.episode(slot, take(now, slot)) for slot in np.flatnonzero(now.steps).tolist()]

    def snapshot(self) -> tuple[OnlineSnapshot, ReplayState]:
        slots = self.state.slots
        episodes: Any = slots.env, slots.obs, slots.seed, self.state.carry, self._recording
        return OnlineSnapshot(self.agent_state, *episodes, self._key, np.int32(self._started)), self.replay_state  # type: ignore[call-arg]

    def restore(self, saved: OnlineSnapshot, replay_state: ReplayState) -> None:
        self._recording = jax.tree.map(np.array, saved.recording)
        self._key = saved.key
        self._open_pool(int(saved.started))
        state = self.state.replace(slots=Slots(saved.env, saved.seed, saved.observation), carry=saved.actor)
        on_devices = self._learner.devices.replicate(jax.device_put((state, saved.agent, replay_state)))
        self.state, self.agent_state, self.replay_state = on_devices

    def _updates_due(self, spent: int, interactions: int) -> int:
        """A run with no demonstrations makes none while replay has nothing to sample, and never makes those up."""
        if not (self.replay.recorded_rows or self._can_sample(self.replay_state)):
            return 0
        return math.floor(self._update_ratio * (spent + interactions)) - math.floor(self._update_ratio * spent)

    def _learn(self, updates: int, key: jax.Array) -> None:
        for number in range(updates):
            learnt = self.agent_state, self._losses
            self.agent_state, self._losses = self._update(learnt, self.replay_state, key, number)

    def _read(self, unread: list[tuple[Budget, Step, jax.Array]]) -> list[tuple[Budget, Episode]]:
        """Empty `unread`, and return the episodes that those steps ended, each with the budget spent by then."""
        ended = []
        while unread:
            budget, step, restarted = unread.pop(0)
            self._count_starts(restarted)
            ended += [(budget, episode) for episode in self._recording.add(jax.device_get(step)).values()]
        return ended

    def _count_starts(self, restarted: jax.Array) -> None:
        count = int(np.sum(np.asarray(restarted)))
        self._started += count
        self._unused -= count

    def _open_pool(self, started: int) -> None:
        size = self._env.num_envs
        self._started = started
        self._unused = POOLED_STEPS * size
        self._queue = StartQueue(
            self._env, training_starts(self._env, self._seed, started), self._unused, observed=True
        )
        self.state = self._learner.devices.replicate(jax.device_put(self.collector.init(self._queue.refill(), size)))

    def _refill(self) -> None:
        pool = self._queue.refill(int(self.state.pool.taken))
        self._unused = int(pool.available)
        self.state = self.state.replace(pool=self._learner.devices.replicate(jax.device_put(pool)))


def store_step(learner: Learner, replay_state: ReplayState, collected: Collected, next_obs: Observation) -> ReplayState:
    """Add a step to replay, and then the first observations of the episodes that have started in its place."""
    env = collected.ended.env
    obs = learner.normalizer.standardise(cast(Observation, collected.ended.obs))
    transition = Transition(collected.step.action, obs, env.reward, env.terminated, env.truncated)
    replay_state = learner.replay.add(replay_state, transition, collected.step.played)
    return _begin(learner, replay_state, next_obs, collected.restarted)


def _begin(learner: Learner, replay_state: ReplayState, obs: Observation, mask: jax.Array) -> ReplayState:
    return learner.devices.replicate(learner.replay.begin(replay_state, learner.normalizer.standardise(obs), mask))


@jax.jit
def _split_in_three(key: jax.Array) -> tuple[jax.Array, ...]:
    return tuple(jax.random.split(key, 3))
