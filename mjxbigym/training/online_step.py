"""One step of online learning: act, update, step the environments, render and store."""

from typing import Any, cast

import jax
import jax.numpy as jnp
from flax import struct

from mjxbigym.agents.actor import ActorCarry, explore
from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.env import Env
from mjxbigym.replay import ReplayState
from mjxbigym.state import EnvState
from mjxbigym.training.learning import Learner, Tally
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
    started: jax.Array  # int32 [], episodes so far


class OnlineStep:
    """The pure parts of a step, in the order in which they run. There is one update for each interaction.

    An update reads only finished episodes, so it does not wait for the physics of its own step.
    """

    def __init__(self, env: Env, learner: Learner):
        self._env, self._learner = env, learner
        self._actor, self._replay = learner.actor, learner.replay

    def initial_state(self, stored: ReplayState, starts: EnvState, key: jax.Array) -> LoopState:
        """The state before `begin_episodes` is first called."""
        agent_key, key = jax.random.split(key)
        most_steps = min(self._env.task.time_limit, self._replay.lane_rows)
        return LoopState(
            agent=self._learner.init(agent_key),
            replay=stored,
            env=jax.tree.map(jnp.array, starts),
            observation=self._env.observe(starts),
            actor=self._actor.init(jnp.zeros(self._env.num_envs, jnp.uint32)),
            recording=Recording.empty(starts, self._env.action_size, most_steps),
            key=key,
            started=jnp.int32(0),
        )

    def begin_episodes(
        self, state: LoopState, starts: EnvState, obs: Observation, seeds: jax.Array, mask: jax.Array
    ) -> LoopState:
        env = select(mask, starts, state.env)
        state = state.replace(
            replay=self._replay.begin(state.replay, self._actor.scaling.standardise(obs), mask),
            env=env,
            observation=select(mask, obs, state.observation),
            actor=select(mask, self._actor.init(seeds), state.actor),
            recording=state.recording.with_state(env),
            started=state.started + mask.sum(),
        )
        return self._learner.devices.replicate(state)

    def act(self, agent: Any, carry: ActorCarry, obs: Observation, key: jax.Array) -> tuple[ActorCarry, jax.Array]:
        carry, action = self._actor.act(self._actor.agent.policy_params(agent), carry, obs)
        return carry, explore(action, cast(OnlineAgentConfig, self._actor.config), jax.random.split(key, 3)[1])

    def update(self, learnt: tuple[Any, Tally], replay: ReplayState, key: jax.Array) -> tuple[Any, Tally]:
        """One of the step's updates. `learnt` is the agent's state and the tally."""
        agent, tally = learnt
        update_key = jax.random.fold_in(jax.random.split(key, 3)[2], tally.updates - tally.interactions)
        agent, metrics = self._learner.update(agent, replay, update_key)
        return self._learner.devices.replicate((agent, tally.with_update(metrics)))

    def store(
        self, state: LoopState, tally: Tally, actor: ActorCarry, action: jax.Array, env: EnvState, obs: Observation
    ) -> tuple[LoopState, Tally]:
        """Keep the step of one environment for each update that was made."""
        # Taking the count from the updates also orders the write after their reads. Otherwise XLA copies the replay.
        active = jnp.arange(self._env.num_envs) < tally.updates - tally.interactions
        env, obs, actor = select(active, (env, obs, actor), (state.env, state.observation, state.actor))
        transition = Transition(action, self._actor.scaling.standardise(obs), env.reward, env.terminated, env.truncated)
        state = state.replace(
            replay=self._replay.add(state.replay, transition, active),
            env=env,
            observation=obs,
            actor=actor,
            recording=state.recording.with_action(state.env, action).with_state(env),
            key=jax.random.split(state.key, 3)[0],
        )
        return self._learner.devices.replicate((state, tally.replace(interactions=tally.updates)))

    def chunk(self, state: LoopState, tally: Tally, granted: jax.Array) -> tuple[LoopState, Tally]:
        """Whole steps as one loop on the device, until `granted` interactions are spent or an episode ends."""

        def may_continue(carry: tuple[LoopState, Tally]) -> jax.Array:
            state, tally = carry
            return (tally.interactions < granted) & ~state.env.done.any()

        def step(carry: tuple[LoopState, Tally]) -> tuple[LoopState, Tally]:
            state, tally = carry
            actor, action = self.act(state.agent, state.actor, state.observation, state.key)
            updates = jnp.minimum(self._env.num_envs, granted - tally.interactions)
            agent, tally = jax.lax.fori_loop(
                0, updates, lambda _, learnt: self.update(learnt, state.replay, state.key), (state.agent, tally)
            )
            env = self._env.drive(state.env, action)
            return self.store(state.replace(agent=agent), tally, actor, action, env, self._env.observe(env))

        return jax.lax.while_loop(may_continue, step, (state, tally))
