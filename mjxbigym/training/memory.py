"""Taking each batch in as few microbatches as the device's memory allows."""

from collections.abc import Callable
from typing import Any

import jax

from mjxbigym.agents.microbatches import fitting_samples
from mjxbigym.runtime.hardware import free_bytes
from mjxbigym.runtime.limits import Need, bytes_of, check_fit
from mjxbigym.runtime.progress import say

_MARGIN = 1.15  # for cuDNN's workspace, and for the gaps that an allocator leaves


class WithinMemory:
    """`jax.jit` of a function that makes updates, and whose first argument is donated.

    The first call compiles it for the whole batch. If that does not fit, the microbatch is halved until it does.
    """

    def __init__(self, function: Callable[..., Any], batch_size: int):
        self._jitted = jax.jit(function, donate_argnums=0)
        self._batch_size = batch_size
        self._samples: int | None = None
        self._is_fitted = False

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_fitted:
            self._samples = self._most_that_fit(arguments)
            needed = self._needed_bytes(self._samples, arguments) / _MARGIN + bytes_of(arguments)
            check_fit([Need("an update and its replay", needed, "Lower agent.batch_size, or else num_envs.")])
            self._is_fitted = True
        with fitting_samples(self._samples):
            return self._jitted(*arguments)

    def _most_that_fit(self, arguments: tuple[Any, ...]) -> int | None:
        """None leaves the choice to the agent."""
        if (free := free_bytes()) is None:
            return None
        samples = None
        needed = self._needed_bytes(None, arguments)
        while needed > free and (half := (samples or self._batch_size) // 2):
            say(f"The update needs {needed / 1e9:.1f} GB of the {free / 1e9:.1f} free. Trying microbatches of {half}.")
            if (with_half := self._needed_bytes(half, arguments)) == needed:  # this agent takes no microbatches
                break
            samples, needed = half, with_half
        return samples

    def _needed_bytes(self, samples: int | None, arguments: tuple[Any, ...]) -> float:
        with fitting_samples(samples):
            return _MARGIN * working_bytes(self._jitted.lower(*arguments).compile())


def working_bytes(compiled: Any) -> int:
    """A compiled function's temporary arrays, and the results that do not take an argument's place."""
    memory = compiled.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
