"""A demonstration as the arrays that upstream's Gymnasium environment returns from `get_demos`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.env.frame_stack import gather_frames
from mjxbigym.env.gym_layout import in_gym_layout
from mjxbigym.runtime.hardware import run_on_host
from mjxbigym.runtime.tracing import default_options
from mjxbigym.types import Observation

_BATCH = 32  # rows that are rendered, and stacked, at a time


class LazyImages:
    """Stacked images [T + 1, camera, channels, H, W]. Indexing renders those rows, and `np.asarray` renders all."""

    def __init__(self, env: Env, demo: Episode, frames: int, key: str):
        self._env = env
        self._demo = demo
        self._frames = frames
        self._key = key
        like = jax.eval_shape(in_gym_layout, env.spec.zeros(1, frames))[key]
        self.shape = (len(demo) + 1, *like.shape[1:])
        self.dtype = like.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis or first is None:
            return self[:][index]
        rows = np.arange(len(self))[first]
        wanted, places = np.unique(rows, return_inverse=True)
        images = self._render(wanted)
        images = images if np.array_equal(wanted, rows) else images[places.reshape(rows.shape)]
        return images[*[slice(None)] * rows.ndim, *rest]

    @default_options()
    def _render(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for first in range(0, len(rows), _BATCH):
            part = slice(first, first + _BATCH)
            sources, places = np.unique(_stacked_rows(rows[part], self._frames), return_inverse=True)
            rendered = self._demo.render(self._env, self._env.observe, sources, min(len(sources), _BATCH))
            frames = jax.tree.map(lambda *batches: np.concatenate(batches), *rendered)
            images[part] = run_on_host(_gather, frames, places.reshape(-1, self._frames))[self._key]
        return images


def as_gym_arrays(env: Env, demo: Episode, states: np.ndarray, frames: int, decode_images: bool) -> dict[str, Any]:
    """`states` [T + 1, D] are the demonstration's state vectors. `action[i]` leads from observation i to i + 1."""
    keys = ["rgb"] * bool(env.spec.cameras) + ["depth"] * env.spec.depth
    images: dict[str, Any] = {key: LazyImages(env, demo, frames, key) for key in keys}
    if decode_images:
        images = {key: np.asarray(lazy) for key, lazy in images.items()}
    is_last = np.arange(len(demo)) == len(demo) - 1
    terminated = demo.terminated(env.task.time_limit)
    return {
        "obs": images | {"state": states[_stacked_rows(np.arange(len(states)), frames)].reshape(len(states), -1)},
        "action": demo.action,
        "reward": np.float32(is_last * demo.reward),
        "terminated": is_last & terminated,
        "truncated": is_last & (not terminated),
        "success": demo.reward > 0,
    }


def _stacked_rows(rows: np.ndarray, frames: int) -> np.ndarray:
    return np.maximum(rows[:, None] + np.arange(1 - frames, 1), 0)


@jax.jit
def _gather(frames: Observation, rows: jax.Array) -> dict[str, jax.Array]:
    return in_gym_layout(gather_frames(frames, rows, jnp.zeros((len(rows), frames.rgb.shape[1], 2), int)))
