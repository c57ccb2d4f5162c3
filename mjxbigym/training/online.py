"""Online learning: act, step, draw, store and update, all inside one compiled loop."""

from collections import deque
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from mjxbigym.agents.actor import Actor, ActorCarry, explore
from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.env import Env, EnvState
from mjxbigym.episode import Episode
from mjxbigym.protocol import EVALUATION_SEEDS
from mjxbigym.replay import Replay, ReplayState
from mjxbigym.training.learning import Tally, learn
from mjxbigym.training.recording import Recording
from mjxbigym.types import Observation, Transition, select


class LoopState(struct.PyTreeNode):
    agent: Any
    replay: ReplayState
    env: EnvState
    observation: Observation  # of `env`
    actor: ActorCarry
    recording: Recording
    key: jax.Array


class OnlineLoop:
    """Makes one update per interaction, whatever the number of environments.

    A chunk stops early when an episode ends, because layouts are drawn on the host. Warm-ups run a whole batch at a
    time, and the spare starts wait their turn.
    """

    def __init__(self, env: Env, actor: Actor, replay: Replay, replay_state: ReplayState, seed: int):
        self._env, self._actor, self._replay = env, actor, replay
        self._rng = np.random.default_rng(seed)
        self._starts: deque[tuple[int, EnvState]] = deque()
        self._seeds = np.zeros(env.num_envs, np.uint32)
        self._compiled_chunk = jax.jit(self._chunk, donate_argnums=0)
        self._compiled_restart = jax.jit(self._restart, donate_argnums=0)

        everywhere = np.ones(env.num_envs, bool)
        starts, carry = self._take_starts(everywhere), actor.init(jnp.asarray(self._seeds))
        agent_key, key = jax.random.split(jax.random.key(seed))
        agent_state = jax.jit(actor.agent.init)(carry.stack, agent_key)
        recording = Recording.empty(starts, env.action_size, min(env.task.time_limit, replay.lane_rows))
        state = LoopState(agent_state, replay_state, jax.device_put(starts), env.observe(starts), carry, recording, key)
        self.state: LoopState = self._compiled_restart(state, starts, self._seeds.copy(), everywhere)

    @property
    def agent_state(self) -> Any:
        return self.state.agent

    def advance(self, granted: int) -> tuple[Tally, list[Episode]]:
        """Take up to `granted` interactions. Episodes that ended are reported, and replaced by new ones."""
        self.state, tally = self._compiled_chunk(self.state, granted)
        done = np.array(self.state.env.done)
        finished = self._episodes(done)
        if finished:
            starts = self._take_starts(done)
            self.state = self._compiled_restart(self.state, starts, self._seeds.copy(), done)
        return jax.device_get(tally), finished

    def unfinished(self) -> list[Episode]:
        return self._episodes(np.array(self.state.env.steps) > 0)

    def _episodes(self, mask: np.ndarray) -> list[Episode]:
        recording, env = self.state.recording, self.state.env
        return [recording.episode(env, slot, int(self._seeds[slot])) for slot in np.flatnonzero(mask).tolist()]

    def _take_starts(self, mask: np.ndarray) -> EnvState:
        """A batch whose rows in `mask` are fresh episodes. Their seeds are noted."""
        size = self._env.num_envs
        if len(self._starts) < mask.sum():
            seeds = self._rng.integers(EVALUATION_SEEDS.stop, 2**32, size)
            batch = jax.device_get(self._env.reset(seeds))
            self._starts.extend((seed, jax.tree.map(lambda x, n=n: x[n], batch)) for n, seed in enumerate(seeds))
        taken, states = zip(*(self._starts.popleft() for _ in range(mask.sum())), strict=True)
        self._seeds[mask] = taken
        return jax.tree.map(lambda *rows: np.stack(rows)[np.cumsum(mask) - 1], *states)

    def _restart(self, state: LoopState, starts: EnvState, seeds: jax.Array, mask: jax.Array) -> LoopState:
        env = select(mask, starts, state.env)
        observation = self._env.observe(env)
        return state.replace(
            replay=self._replay.begin(state.replay, self._actor.scaling.standardise(observation), mask),
            env=env,
            observation=observation,
            actor=select(mask, self._actor.init(seeds), state.actor),
            recording=state.recording.with_state(env),
        )

    def _chunk(self, state: LoopState, granted: jax.Array) -> tuple[LoopState, Tally]:
        def may_continue(carry: tuple[LoopState, Tally]) -> jax.Array:
            return (carry[1].interactions < granted) & ~carry[0].env.done.any()

        def step(carry: tuple[LoopState, Tally]) -> tuple[LoopState, Tally]:
            return self._step(*carry, active=jnp.arange(self._env.num_envs) < granted - carry[1].interactions)

        tally = Tally.empty(self._actor, self._replay, state.agent, state.replay)
        return jax.lax.while_loop(may_continue, step, (state, tally))

    def _step(self, state: LoopState, tally: Tally, active: jax.Array) -> tuple[LoopState, Tally]:
        """One step of the `active` environments, and as many updates."""
        key, noise_key, learning_key = jax.random.split(state.key, 3)
        actor, action = self._actor.act(self._actor.agent.policy_params(state.agent), state.actor, state.observation)
        action = explore(action, cast(OnlineAgentConfig, self._actor.config), noise_key)
        env = select(active, self._env.step(state.env, action), state.env)
        recording = state.recording.with_action(state.env, action).with_state(env)
        observation = self._env.observe(env)
        stored = self._actor.scaling.standardise(observation)
        replay = self._replay.add(
            state.replay, Transition(action, stored, env.reward, env.terminated, env.truncated), active
        )

        # Updates read the replay after it is written. The other way round, XLA copies the whole buffer at every step.
        def update(turn: jax.Array, carry: tuple[Any, Tally]) -> tuple[Any, Tally]:
            agent, tally = carry
            agent, metrics = learn(self._actor, self._replay, agent, replay, jax.random.fold_in(learning_key, turn))
            return agent, tally.with_update(metrics)

        agent, tally = jax.lax.fori_loop(0, active.sum(), update, (state.agent, tally))
        state = LoopState(agent, replay, env, observation, select(active, actor, state.actor), recording, key)
        return state, tally.replace(interactions=tally.interactions + active.sum())
