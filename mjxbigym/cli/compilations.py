"""Telling the user what JAX is compiling, when that takes long."""

import functools
import threading

from mjxbigym.runtime.progress import COMPILING

_EVENT = "/jax/core/compile/backend_compile_duration"  # JAX reports its start as a scalar, and its end as a duration
_DESCRIPTIONS = {
    "jit(update)": "the agent's update",
    "jit(_chunk)": "the agent's update",
    "jit(_step)": "the training step",
    "jit(_scan_rounds)": "the scoring step",
    "jit(act)": "the policy",
    "jit(simulate)": "the physics",
    "jit(finish)": "the cameras",
    "jit(_observe_on_devices)": "the cameras",
}


@functools.cache
def follow_compilations() -> None:
    from jax import monitoring

    def begin(event: str, value: float, **details: str | int) -> None:
        if event == _EVENT:
            name = str(details.get("fun_name"))
            COMPILING[threading.get_ident()] = _DESCRIPTIONS.get(name, name)

    def end(event: str, duration_secs: float, **details: str | int) -> None:
        if event == _EVENT:
            COMPILING.pop(threading.get_ident(), None)

    monitoring.register_scalar_listener(begin)
    monitoring.register_event_duration_secs_listener(end)
