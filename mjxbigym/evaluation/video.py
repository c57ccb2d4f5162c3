"""An episode as a video: an outside view, beside what the three cameras saw."""

import math
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import jax
import jax.numpy as jnp

from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.files import replacing
from mjxbigym.protocol import CAMERAS, CONTROL_HZ, IMAGE_SIZE
from mjxbigym.sim.rendering import Camera
from mjxbigym.state import EnvState

_ZOOM = 2  # of the cameras' pixels
_HEIGHT, _WIDTH = len(CAMERAS) * IMAGE_SIZE * _ZOOM, 640
_MOST_FRAMES = 500  # a longer episode gets a lower frame rate, and still plays in real time


def write_video(env: Env, episode: Episode, path: Path) -> None:
    import imageio.v2 as imageio

    # Otherwise imageio forks to start ffmpeg, which is unsafe once JAX has threads.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")

    every = max(2, math.ceil(len(episode) / _MOST_FRAMES))
    with replacing(path) as partial, imageio.get_writer(partial, fps=CONTROL_HZ / every, macro_block_size=8) as video:
        for frames in episode.draw(env, frame_drawer(env), every, batch=8):
            for frame in frames:
                video.append_data(frame)


@lru_cache(maxsize=1)
def frame_drawer(env: Env) -> Callable[[EnvState], jax.Array]:
    """Draws states as video frames, uint8 [N, H, W, 3]. The cameras run down the right side, the head's first."""
    camera = Camera.looking_at(*env.task.outside_view, fovy=38)

    def draw(state: EnvState) -> jax.Array:
        size = len(state.qpos)
        cameras = jax.tree.map(lambda field: jnp.broadcast_to(field, (size, 1, *field.shape)), camera)
        outside = env.draw(state.physics, state.lit, cameras, _HEIGHT, _WIDTH)[:, 0]
        seen = env.observe(state).rgb.reshape(size, -1, IMAGE_SIZE, 3).repeat(_ZOOM, 1).repeat(_ZOOM, 2)
        return jnp.concatenate([outside, seen], axis=2)

    return jax.jit(draw)
