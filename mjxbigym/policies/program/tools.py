"""The `tools` that a program is handed. It needs no simulator, so the program's own process can import it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np

from mjxbigym.protocol import IMAGE_SIZE


class Tools:
    """`ask` takes a call's name and its arguments to the `Interface`, which documents them."""

    def __init__(self, ask: Callable[[str, list[Any]], Any]):
        self._ask = ask

    @cached_property
    def info(self) -> dict[str, Any]:
        return self._ask("info", [])

    def hold_action(self) -> np.ndarray:
        return self._ask("hold_action", [])

    def image(self, camera: str = "head", width: int = IMAGE_SIZE, height: int = IMAGE_SIZE) -> np.ndarray:
        return self._ask("image", [camera, width, height])

    def render(self, camera: str = "head", path: str | Path | None = None) -> str:
        """Saves the image as a PNG, by default in a hidden folder of the working one. Returns its path."""
        image = self.image(camera)
        file = Path(path or f".frames/{camera}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        imageio.imwrite(file, image, extension=".png")
        return str(file)

    def ik(
        self,
        left_pos: Any = None,
        left_quat: Any = None,
        right_pos: Any = None,
        right_quat: Any = None,
        iters: int = 40,
    ) -> np.ndarray:
        return self._ask("ik", [left_pos, left_quat, right_pos, right_quat, iters])

    def camera_info(self) -> dict[str, dict[str, Any]]:
        return self._ask("camera_info", [])

    def pixel_to_ray(
        self, camera: str, u: float, v: float, width: int = IMAGE_SIZE, height: int = IMAGE_SIZE
    ) -> tuple[np.ndarray, ...]:
        return tuple(self._ask("pixel_to_ray", [camera, u, v, width, height]))
