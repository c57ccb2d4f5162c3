"""The built-in controller's weights file. `mjxbigym distil` trains them to imitate NVIDIA's."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE
from mjxbigym.wbc.network import FRAME_SIZE, HISTORY, OUTPUT_SIZE, VELOCITY_ESTIMATES, Layers, Network, Networks

WEIGHTS = Path(__file__).with_name("builtin.npz")
ESTIMATOR_WIDTHS = (HISTORY * FRAME_SIZE, 128, VELOCITY_ESTIMATES + 29)
ACTOR_WIDTHS = (FRAME_SIZE + ESTIMATOR_WIDTHS[-1], 256, 128, 128, OUTPUT_SIZE)


def load_builtin(path: Path = WEIGHTS) -> Networks:
    def layers(archive: np.lib.npyio.NpzFile, part: str, widths: tuple[int, ...]) -> Layers:
        return tuple(
            (jnp.asarray(archive[f"{part}.{depth}.0"]), jnp.asarray(archive[f"{part}.{depth}.1"]))
            for depth in range(len(widths) - 1)
        )

    try:
        with np.load(path) as archive:
            balance, walk = (
                Network(
                    layers(archive, f"{name}.estimator", ESTIMATOR_WIDTHS),
                    layers(archive, f"{name}.actor", ACTOR_WIDTHS),
                )
                for name in ("balance", "walk")
            )
    except UNREADABLE_ARCHIVE as error:
        raise UserError(f"The built-in controller's weights, {path}, are corrupt. Install mjxbigym again.") from error
    return Networks(balance, walk)


def save_builtin(networks: Networks, path: Path) -> None:
    leaves = jax.tree.leaves_with_path(networks)
    with path.open("wb") as file:
        np.savez(file, **{jax.tree_util.keystr(key, simple=True, separator="."): leaf for key, leaf in leaves})
