"""How far our images are from those that a dataset holds. Nothing learns from the dataset's own."""

import numpy as np

from mjxbigym.demos.datasets.reading import Dataset
from mjxbigym.env import Env
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS

_SAMPLES = 8


def compare_images(env: Env, dataset: Dataset, first: Episode) -> str | None:
    """A sentence on some moments of the `first` episode, unless there is nothing to compare."""
    rows = np.unique(np.linspace(0, len(first), _SAMPLES).astype(int))
    try:
        theirs = dataset.first_frames(rows) if env.config.cameras and not env.config.blank_cameras else None
    except UserError as error:
        return f"The dataset's frames could not be compared with ours, and are not needed. {error}"
    if theirs is None:
        return None
    state = first.at(env, rows)
    ours = env.sensors.render(state.physics, state.lit, env.sensors.cameras(state.physics), *theirs.shape[2:4]).rgb
    gaps = abs(np.asarray(ours, float) - theirs).mean((0, 2, 3, 4))
    return (
        f"With scene={env.config.scene} and renderer={env.config.renderer}, our images are a mean of "
        f"{gaps.mean():.1f} grey levels of 255 from the dataset's, at {len(rows)} moments of its first episode "
        f"({', '.join(f'{camera} {gap:.1f}' for camera, gap in zip(CAMERAS, gaps, strict=True))})."
    )
