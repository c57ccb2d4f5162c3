"""The pictures of recorded episodes. Where drawing them is slow, they are kept in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import jax
import joblib
import numpy as np

from mjxbigym.cache import cache_folder, filling
from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.provenance import fingerprint
from mjxbigym.types import Observation

BATCH = 32
_MOST_KEPT = "20G"  # beyond which those unused for longest are dropped


def observations(env: Env, episodes: Sequence[Episode]) -> Iterator[tuple[int, Observation]]:
    """Of each episode's rows in turn, in batches of `BATCH`. Each comes with the number of its rows that are real."""
    if not env.renderer.is_slow or env.blank_cameras:
        for episode in episodes:
            yield from _drawn(env, episode)
        return
    look = {key: value for key, value in fingerprint(env).items() if key in ("scene", "rules", "renderer", "mujoco")}
    with filling(folder := cache_folder() / "frames", look["scene"]):
        memory = joblib.Memory(folder, compress=1, verbose=0)
        kept = memory.cache(_drawn_whole, ignore=["env", "episode"])
        for episode in episodes:
            yield from kept(env, episode, content=(look, astuple(episode)))
        memory.reduce_size(_MOST_KEPT)


def _drawn(env: Env, episode: Episode) -> Iterator[tuple[int, Observation]]:
    for rows, states in episode.states(env, batch=BATCH):
        yield len(rows), env.observe(states, np.arange(BATCH) < len(rows))


def _drawn_whole(env: Env, episode: Episode, content: object) -> list[tuple[int, Observation]]:
    """`content` is what the cache knows it by."""
    return [jax.device_get(batch) for batch in _drawn(env, episode)]
