"""Putting demonstrations into replay, and taking the policy's units from them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.progress import progress_bar
from mjxbigym.replay import Replay, ReplayState
from mjxbigym.types import Scaling


def fit_scaling(env: Env, demos: Sequence[Episode]) -> Scaling:
    qpos, qvel = np.concatenate([demo.qpos for demo in demos]), np.concatenate([demo.qvel for demo in demos])
    return Scaling.fit(env.proprioception(jnp.asarray(qpos), jnp.asarray(qvel)), env.action_low, env.action_high)


def replay_with_demos(replay: Replay, env: Env, demos: Sequence[Episode], scaling: Scaling) -> ReplayState:
    """Draws their pictures a few at a time, straight into the buffer, so that the host never holds them all."""
    write = jax.jit(replay.write_observations, donate_argnums=0)
    state, row = replay.init(), 0
    with progress_bar("Drawing demonstrations", replay.demo_rows, "frame") as bar:
        for demo in demos:
            for observation in demo.draw(env, lambda recorded: scaling.standardise(env.observe(recorded))):
                rows = row + np.arange(len(observation.state))
                state = write(state, rows, observation)
                row += len(rows)
                bar.update(len(rows))
    return replay.close_demos(state, [demo.action for demo in demos])
