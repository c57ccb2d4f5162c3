"""The kind of device that code is being traced for. Every choice between a CPU's way and a GPU's is made from here."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from mjxbigym.errors import UserError

Result = TypeVar("Result")

# It is part of the key of JAX's caches, so a function that was traced for one platform is traced again for another.
_pretended = jax.make_user_context(None)


def tracing_for(platform: str) -> contextlib.AbstractContextManager[None]:
    """Within it, code takes this platform's branches wherever it runs. Both branches compute the same values."""
    return _pretended(platform)


def platform() -> str:
    """Return cpu, gpu or tpu."""
    chosen = _pretended.value or jax.config.values["jax_default_device"] or jax.default_backend()
    return chosen if isinstance(chosen, str) else chosen.platform


def on_cpu() -> bool:
    return platform() == "cpu"


def host_device() -> jax.Device:
    """The CPU, on which C MuJoCo runs even when JAX's default device is an accelerator."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise UserError(
            "The native engine needs JAX's CPU device, which JAX_PLATFORMS leaves out. "
            "Add it at the end, as in JAX_PLATFORMS=cuda,cpu."
        ) from error


def run_on_host(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` on the CPU, where it does not queue behind an accelerator's work. It returns NumPy arrays."""
    with jax.default_device(host_device()):
        return jax.device_get(function(*jax.device_get(arguments)))


def free_bytes() -> int | None:
    """What JAX may still allocate on its first device. A CPU does not say."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats.get("bytes_limit") else None
