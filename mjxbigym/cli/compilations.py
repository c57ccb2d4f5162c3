"""Telling the user what JAX is compiling, when that takes long."""

import functools
import threading

from mjxbigym.runtime.progress import COMPILING

_EVENT = "/jax/core/compile/backend_compile_duration"  # JAX reports its start as a scalar, and its end as a duration
_DESCRIPTIONS = {
    "jit(update)": "the agent's update",
    "jit(_chunk)": "the agent's update",
    "jit(chunk)": "the training step",
    "jit(act)": "the policy",
    "jit(_act)": "the policy",
    "jit(_run_control_step)": "the physics",
    "jit(_draw_and_sense)": "the cameras",
    "jit(_draw_and_sense_slots)": "the cameras",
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
