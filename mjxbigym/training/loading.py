"""Putting recorded episodes into replay."""

from collections.abc import Sequence

import jax
import numpy as np

from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.runtime.limits import Need, check_fit
from mjxbigym.runtime.progress import progress_bar, say
from mjxbigym.training.frames import BATCH, observations
from mjxbigym.training.replay import Replay, ReplayState
from mjxbigym.training.sizes import REPLAY_REMEDY
from mjxbigym.types import Normalizer


def load_replay(replay: Replay, env: Env, episodes: Sequence[Episode], normalizer: Normalizer) -> ReplayState:
    """Render their images a few at a time, straight into the buffer, so that the host never holds them all."""
    _check_room(replay, episodes)
    write = jax.jit(
        lambda s, rows, obs: replay.write_observations(s, rows, normalizer.standardise(obs)), donate_argnums=0
    )
    state = jax.jit(replay.init)()
    if not episodes:
        return state
    row = 0
    batch = np.arange(BATCH)
    with progress_bar("Rendering episodes", replay.recorded_rows, "frame") as bar:
        for real, obs in observations(env, episodes):
            state = write(state, np.where(batch < real, row + batch, replay.rows), obs)
            row += real
            bar.update(real)
    return replay.close_recorded(
        state,
        [episode.action for episode in episodes],
        np.array([episode.reward for episode in episodes]),
        np.array([episode.terminated(env.task.time_limit) for episode in episodes]),
    )


def _check_room(replay: Replay, episodes: Sequence[Episode]) -> None:
    check_fit([Need("replay", replay.bytes, REPLAY_REMEDY)])
    need = f"Replay takes {replay.bytes / 1e9:.1f} GB on the {jax.devices()[0].platform.upper()}"
    on_host = sum(episode.qpos.nbytes + episode.qvel.nbytes + episode.action.nbytes for episode in episodes)
    on_disk = replay.bytes * (1 - replay.recorded_rows / replay.rows)
    say(f"{need}, {on_host / 1e6:.0f} MB of states on the host, and up to {on_disk / 1e9:.1f} GB of disk.")
