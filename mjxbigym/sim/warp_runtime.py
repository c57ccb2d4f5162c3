"""What the engine and the renderer share in calling NVIDIA Warp from compiled JAX code."""

import atexit
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import warp

from mjxbigym.runtime.progress import compiling

Kept = TypeVar("Kept")

warp.config.log_level = warp.LOG_WARNING
# Warp can capture a call as a graph itself, but then never frees it. We capture our own instead.
UNCAPTURED = warp.JaxCallableGraphMode.NONE


class Buffers(Generic[Kept]):
    """What `make` puts on Warp's current device for each shape, made when it is first needed.

    Compiled code names them by their `number`, and may outlive the `owner` that it was traced from.
    """

    def __init__(self, owner: object, make: Callable[..., Kept]):
        self._owner: weakref.ref[object] = weakref.ref(owner)
        for earlier in _ALL:
            if earlier._owner() is None:
                earlier.release()
        self.number = len(_ALL)
        self.make = make
        self._made: dict[tuple[Any, ...], Kept] = {}
        _ALL.append(self)

    def of_shape(self, *shape: int) -> Kept:
        if (key := (warp.get_device().alias, *shape)) not in self._made:
            self._made[key] = self.make(*shape)
        return self._made[key]

    def release(self) -> None:
        made = self._made
        self._made = {}
        for device, *_ in made:
            warp.synchronize_device(device)  # their graphs may still be running


_ALL: list[Buffers[Any]] = []


def buffers(number: int) -> Buffers[Any]:
    return _ALL[number]


def capture(work: Callable[[], None]) -> warp.Graph:
    # On JAX's own stream, the graph would also take in what other threads enqueue while the kernels compile.
    stream = warp.Stream() if warp.get_device().is_cuda else None
    with compiling("MuJoCo Warp's kernels"), warp.ScopedStream(stream), warp.ScopedCapture() as captured:
        work()
    return captured.graph


@atexit.register
def _finish_pending_calls() -> None:
    """One that calls Python while it shuts down can hang the process. A device runs its work in order."""
    for device in jax.local_devices():
        jnp.negative(jax.device_put(0, device)).block_until_ready()
