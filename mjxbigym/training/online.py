"""Online learning: act, step, draw, store and update."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.agents.actor import ActorCarry, explore
from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.protocol import EVALUATION_SEEDS
from mjxbigym.replay import ReplayState
from mjxbigym.rollout import warmed_up
from mjxbigym.state import EnvState
from mjxbigym.training.learning import Learner, Tally
from mjxbigym.training.recording import Recording
from mjxbigym.types import Observation, Transition, Tree, select


class LoopState(struct.PyTreeNode):
    agent: Any
    replay: ReplayState
    env: EnvState
    observation: Observation  # of `env`
    actor: ActorCarry
    recording: Recording
    key: jax.Array
    started: jax.Array  # int32 [], episodes so far


class OnlineLoop:
    """Makes one update per interaction, whatever the number of environments.

    On the MJX engines a chunk is one compiled loop. The native engine comes back to the host at every step anyway, so
    there Python calls the same parts in turn, which lets the compile cache keep them.

    A chunk stops early when an episode ends, because layouts are drawn on the host. Warm-ups run a whole batch at a
    time, and the spare starts wait their turn.
    """

    def __init__(self, env: Env, learner: Learner, stored: ReplayState, seed: int):
        self._env, self._learner, self._seed = env, learner, seed
        self._actor, self.replay = learner.actor, learner.replay
        self._decide = jax.jit(self._choose_action)
        self._absorb = jax.jit(self._store_and_update, donate_argnums=0)
        self._restart = jax.jit(self._begin_episodes, donate_argnums=0)
        self._chunk = self._run_chunk if env.engine.on_host else jax.jit(self._run_chunk, donate_argnums=0)

        self._starts = self._starts_after(0)
        everywhere = np.ones(env.num_envs, bool)
        seeds, starts = self._take_starts(everywhere)
        agent_key, key = jax.random.split(jax.random.key(seed))
        recording = Recording.empty(starts, env.action_size, min(env.task.time_limit, self.replay.lane_rows))
        carry, seen = self._actor.init(jnp.array(seeds)), env.observe(starts)
        first, view = jax.tree.map(jnp.array, (starts, seen))  # copies, which may be donated
        state = LoopState(learner.init(agent_key), stored, first, view, carry, recording, key, jnp.int32(0))
        self.state: LoopState = self._restart(learner.devices.replicate(state), starts, seen, seeds, everywhere)
        self._no_updates = learner.no_updates(self.state.agent, self.state.replay)

    @property
    def agent_state(self) -> Any:
        return self.state.agent

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        """Take up to `granted` interactions. Episodes that ended are reported, and replaced by new ones."""
        self.state, tally = self._chunk(self.state, self._learner.devices.replicate(self._no_updates), granted)
        done = np.array(self.state.env.done)
        finished = self._episodes(done)
        if finished:
            seeds, starts = self._take_starts(done)
            self.state = self._restart(self.state, starts, self._env.observe(starts), seeds, done)
        return jax.device_get(tally), finished

    def unfinished(self) -> list[Episode]:
        return self._episodes(np.array(self.state.env.steps) > 0)

    def snapshot(self) -> tuple[LoopState, ReplayState]:
        return self.state.replace(replay=None), self.state.replay

    def restore(self, progress: LoopState, stored: ReplayState) -> None:
        self.state = self._learner.devices.replicate(progress.replace(replay=stored))
        self._starts = self._starts_after(int(progress.started))

    def _episodes(self, mask: np.ndarray) -> list[Episode]:
        recording = self.state.recording
        env = self.state.env
        seeds = np.array(self.state.actor.seed).tolist()
        return [recording.episode(env, slot, seeds[slot]) for slot in np.flatnonzero(mask).tolist()]

    def _starts_after(self, started: int) -> Iterator[tuple[int, EnvState]]:
        """The run's endless stream of layouts, from where `started` episodes left it."""
        rng, size = np.random.default_rng(self._seed), self._env.num_envs
        batches = (rng.integers(EVALUATION_SEEDS.stop, 2**32, size).tolist() for _ in itertools.count())
        seeds = itertools.chain.from_iterable(itertools.islice(batches, started // size, None))
        return itertools.islice(warmed_up(self._env, seeds), started % size, None)

    def _take_starts(self, mask: np.ndarray) -> tuple[np.ndarray, EnvState]:
        """Seeds and states, whose rows in `mask` are fresh episodes."""
        fresh = [(np.uint32(seed), start) for seed, start in itertools.islice(self._starts, mask.sum())]
        return self._learner.devices.replicate(jax.tree.map(lambda *rows: np.stack(rows)[np.cumsum(mask) - 1], *fresh))

    def _begin_episodes(
        self, state: LoopState, starts: EnvState, seen: Observation, seeds: jax.Array, mask: jax.Array
    ) -> LoopState:
        env = select(mask, starts, state.env)
        state = state.replace(
            replay=self.replay.begin(state.replay, self._actor.scaling.standardise(seen), mask),
            env=env,
            observation=select(mask, seen, state.observation),
            actor=select(mask, self._actor.init(seeds), state.actor),
            recording=state.recording.with_state(env),
            started=state.started + mask.sum(),
        )
        return self._learner.devices.replicate(state)

    def _run_chunk(self, state: LoopState, tally: Tally, granted: int) -> tuple[LoopState, Tally]:
        def may_continue(carry: tuple[LoopState, Tally]) -> jax.Array:
            return _may_continue(carry[0].env, carry[1].interactions, granted)

        def step(carry: tuple[LoopState, Tally]) -> tuple[LoopState, Tally]:
            state, tally = carry
            actor, action = self._decide(state.agent, state.actor, state.observation, state.key)
            env = self._env.drive(state.env, action)
            return self._absorb(state, tally, granted, actor, action, env, self._env.observe(env))

        repeat = _while_in_python if self._env.engine.on_host else jax.lax.while_loop
        return repeat(may_continue, step, (state, tally))

    def _choose_action(
        self, agent: Any, carry: ActorCarry, seen: Observation, key: jax.Array
    ) -> tuple[ActorCarry, jax.Array]:
        carry, action = self._actor.act(self._actor.agent.policy_params(agent), carry, seen)
        return carry, explore(action, cast(OnlineAgentConfig, self._actor.config), jax.random.split(key, 3)[1])

    def _store_and_update(
        self,
        state: LoopState,
        tally: Tally,
        granted: jax.Array,
        actor: ActorCarry,
        action: jax.Array,
        env: EnvState,
        seen: Observation,
    ) -> tuple[LoopState, Tally]:
        """Keep the step of as many environments as the budget grants, and make as many updates."""
        key, _, learning_key = jax.random.split(state.key, 3)
        active = jnp.arange(self._env.num_envs) < granted - tally.interactions
        env, seen, actor = select(active, (env, seen, actor), (state.env, state.observation, state.actor))
        recording = state.recording.with_action(state.env, action).with_state(env)
        transition = Transition(
            action, self._actor.scaling.standardise(seen), env.reward, env.terminated, env.truncated
        )
        replay = self.replay.add(state.replay, transition, active)

        # Updates read the replay after it is written. The other way round, XLA copies the whole buffer at every step.
        def update(turn: jax.Array, carry: tuple[Any, Tally]) -> tuple[Any, Tally]:
            agent, metrics = self._learner.update(carry[0], replay, jax.random.fold_in(learning_key, turn))
            return agent, carry[1].with_update(metrics)

        agent, tally = jax.lax.fori_loop(0, active.sum(), update, (state.agent, tally))
        state = LoopState(agent, replay, env, seen, actor, recording, key, state.started)
        return self._learner.devices.replicate((state, tally.replace(interactions=tally.interactions + active.sum())))


@jax.jit
def _may_continue(env: EnvState, interactions: jax.Array, granted: int) -> jax.Array:
    return (interactions < granted) & ~env.done.any()


def _while_in_python(condition: Callable[[Tree], jax.Array], body: Callable[[Tree], Tree], carry: Tree) -> Tree:
    while condition(carry):
        carry = body(carry)
    return carry
