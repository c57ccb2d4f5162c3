"""Upstream's random draws. Each takes as much of the generator's stream as it does there, even where a bound is 0."""

import numpy as np
from scipy.spatial.transform import Rotation


def scatter(rng: np.random.RandomState, x: float, y: float, z: float = 0) -> np.ndarray:
    """An offset within ± each bound."""
    bounds = np.array([x, y, z])
    return rng.uniform(-bounds, bounds)


def pick(rng: np.random.RandomState, among: int, count: int) -> np.ndarray:
    return rng.choice(among, count, replace=False)


def turned(axes: str, *degrees: float) -> Rotation:
    """Turns about these axes ("X", "Y" or "Z"), each in the frame that the ones before it left."""
    return Rotation.from_euler(axes, degrees if len(degrees) > 1 else degrees[0], degrees=True)
