"""Choosing between NVIDIA's controller and the built-in one."""

import hashlib
from dataclasses import dataclass

import jax
import numpy as np

from mjxbigym.errors import check_choice
from mjxbigym.wbc.builtin import load_builtin
from mjxbigym.wbc.groot import DownloadError, load_groot
from mjxbigym.wbc.network import Networks

CONTROLLERS = ("auto", "groot", "builtin")


@dataclass(frozen=True)
class Controller:
    name: str
    reason: str  # why this one was chosen
    networks: Networks

    @property
    def digest(self) -> str:
        weights = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(self.networks))
        return hashlib.sha256(weights).hexdigest()[:16]


def load_controller(name: str) -> Controller:
    """`auto` takes the built-in controller only when NVIDIA's cannot be downloaded; a corrupt file is an error."""
    check_choice("wbc", name, CONTROLLERS)
    if name != "auto":
        return Controller(name, "as requested", load_groot() if name == "groot" else load_builtin())
    try:
        return Controller("groot", "upstream's controller", load_groot())
    except DownloadError:
        return Controller("builtin", "NVIDIA's weights could not be downloaded", load_builtin())
