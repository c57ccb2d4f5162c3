"""The images of recorded episodes. Where rendering them is slow, they are kept in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import jax
import joblib
import numpy as np

from mjxbigym.env import Env
from mjxbigym.env.config import OBSERVATION_SETTINGS
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.types import Observation

BATCH = 32
_LOOK = ("scene", "rules", "renderer", "mujoco", "perturb", *OBSERVATION_SETTINGS)  # of a fingerprint
_MOST_KEPT = "20G"  # beyond which those unused for longest are dropped


def observations(env: Env, episodes: Sequence[Episode]) -> Iterator[tuple[int, Observation]]:
    """Observe each episode's rows, in padded batches of `BATCH`. Each comes after the number of its real rows."""
    if env.config.blank_cameras or not env.config.cameras or not env.sensors.renderer.is_slow:
        for episode in episodes:
            yield from _rendered(env, episode)
        return
    look = {key: value for key, value in fingerprint(env).items() if key in _LOOK}
    with filling(folder := cache_folder() / "frames", look["scene"]):
        memory = joblib.Memory(folder, compress=1, verbose=0)
        kept = memory.cache(_rendered_whole, ignore=["env", "episode"])
        for episode in episodes:
            yield from kept(env, episode, content=(look, astuple(episode)))
        memory.reduce_size(_MOST_KEPT)


def _rendered(env: Env, episode: Episode) -> Iterator[tuple[int, Observation]]:
    for count, states in episode.states(env, batch=BATCH):
        yield count, env.observe(states, np.arange(BATCH) < count)


def _rendered_whole(env: Env, episode: Episode, content: object) -> list[tuple[int, Observation]]:
    """`content` is what the cache knows it by."""
    return [jax.device_get(batch) for batch in _rendered(env, episode)]
