"""Choosing between NVIDIA's controller and the built-in one."""

import hashlib
import os
from dataclasses import dataclass

import jax
import numpy as np

from mjxbigym.errors import check_choice
from mjxbigym.runtime.downloads import DownloadError
from mjxbigym.runtime.progress import say
from mjxbigym.wbc.builtin import load_builtin
from mjxbigym.wbc.groot import SHA256, cached, check_groot, load_groot
from mjxbigym.wbc.network import Networks

CONTROLLERS = ("auto", "groot", "builtin")
AUTO_CHOICE = "MJXBIGYM_AUTO_WBC"  # the variable in which a command tells its jobs what `auto` stands for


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
    check_choice("wbc", name, CONTROLLERS)
    chosen = fetch_controller(name)
    reason = {"groot": "upstream's controller", "builtin": "this machine has no network"}[chosen]
    networks = load_groot() if chosen == "groot" else load_builtin()
    return Controller(chosen, reason if name == "auto" else "as requested", networks)


def fetch_controller(name: str) -> str:
    """Resolve `auto`, and download what is missing. It starts no device.

    `auto` is the built-in controller only where there is no network at all. Any other fault is an error.
    """
    if name == "auto":
        name = os.environ.get(AUTO_CHOICE, name)
    if name == "builtin":
        return name
    try:
        check_groot()
    except DownloadError as error:
        has_had_a_network = any(cached(file).exists() for file in SHA256)
        if name == "groot" or has_had_a_network or not error.has_no_route:
            raise
        say(
            "This machine has no network, so wbc=auto takes the built-in imitation of NVIDIA's controller. For the "
            "paper's own, run `mjxbigym fetch` where there is one."
        )
        return "builtin"
    return "groot"
