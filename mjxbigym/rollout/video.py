"""An episode as a video: an outside view, beside what the three cameras saw."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env, EnvState
from mjxbigym.env.episode import Episode
from mjxbigym.errors import check_choice, check_within
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.progress import progress_bar
from mjxbigym.runtime.tracing import default_options
from mjxbigym.sim.rendering import Camera, check_renderer
from mjxbigym.sim.scene import SCENES

_MOST_FRAMES = 500  # a longer episode gets a lower frame rate, and still plays in real time
_MOST_SAMPLES = 8192  # along a side of the outside view
_SAMPLES_AT_ONCE = 2_600_000


@dataclass(unsafe_hash=True)
class Film:
    """How the outside view is rendered. `conf/film.yaml` explains the values."""

    scene: str | None = None
    renderer: str = "auto"
    width: int = 640
    height: int = 504
    antialiasing: int | None = None

    def __post_init__(self) -> None:
        check_choice("film.scene", self.scene or "simple", SCENES)
        check_renderer(self.renderer, self.scene or "simple")
        check_within("film.antialiasing", samples := 2 if self.antialiasing is None else self.antialiasing, 1, 8)
        for name in ("width", "height"):
            check_within(f"film.{name}", getattr(self, name), 16, _MOST_SAMPLES // samples)

    def samples(self, env: Env) -> int:
        return self.antialiasing or (2 if (self.scene or env.config.scene) == "upstream" else 1)


@default_options()
def write_video(env: Env, episode: Episode, path: Path, film: Film | None = None) -> None:
    film = film or Film()
    every = max(2, math.ceil(len(episode) / _MOST_FRAMES))
    batch = int(np.clip(_SAMPLES_AT_ONCE // (film.width * film.height * film.samples(env) ** 2), 1, 8))
    render = frame_renderer(env, film)
    with video_writer(path, every) as write, progress_bar("Filming", len(episode) // every + 1, "frame") as bar:
        for frames in episode.render(env, render, np.s_[::every], batch):
            write(frames)
            bar.update(len(frames))


@contextlib.contextmanager
def video_writer(path: Path, every: int) -> Iterator[Callable[[np.ndarray | jax.Array], None]]:
    """It takes batches of frames that are `every` control steps apart."""
    import imageio.v2 as imageio

    # Otherwise imageio forks to start ffmpeg, which is unsafe once JAX has threads.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")

    def write(frames: np.ndarray | jax.Array) -> None:
        _, height, width, _ = frames.shape
        for frame in np.pad(frames, ((0, 0), (0, height % 2), (0, width % 2), (0, 0))):  # H.264 needs even sides
            video.append_data(frame)

    with replacing(path) as partial, imageio.get_writer(partial, fps=CONTROL_HZ / every, macro_block_size=2) as video:
        yield write


@lru_cache(maxsize=1)
def frame_renderer(env: Env, film: Film) -> Callable[[EnvState], jax.Array]:
    """Return a function that renders states as video frames, uint8 [N, H, W, 3].

    The cameras that the policy observes run down the right side.
    """
    stage = env
    if film.scene not in (None, env.config.scene) or film.renderer not in ("auto", env.config.renderer):
        stage = env.replace(num_envs=1, engine="native", scene=film.scene or env.config.scene, renderer=film.renderer)
    camera = Camera.looking_at(*env.task.outside_view, fovy=38)
    samples = film.samples(env)

    def render(state: EnvState) -> jax.Array:
        count = len(state.qpos)
        cameras = jax.tree.map(lambda field: jnp.broadcast_to(field, (count, 1, *field.shape)), camera)
        fine = stage.sensors.render(state.physics, state.lit, cameras, samples * film.height, samples * film.width).rgb
        outside = fine.reshape(count, film.height, samples, film.width, samples, 3).mean((2, 4)).round()
        if not env.spec.cameras:
            return outside.astype(jnp.uint8)
        column = jax.lax.collapse(env.observe(state).rgb, 1, 3)
        width = min(film.height * column.shape[2] // column.shape[1], film.width)
        beside = jax.image.resize(column, (count, film.height, width, 3), "nearest")
        return jnp.concatenate([outside.astype(jnp.uint8), beside], axis=2)

    return jax.jit(render)
