"""A JAX function by what it computes, wherever its code and its constants came from."""

import hashlib
import pickle
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import jax
from jax.extend.core import Literal

from mjxbigym.runtime.identity import array_digest, digest

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")  # they only wrap a function
_LENGTH = 16


def trace_digest(function: Callable[..., Any], *arguments: Any) -> str:
    """`arguments` need only shapes and types. A version of JAX that traces the function otherwise gives another."""
    return _of_jaxpr(jax.make_jaxpr(function)(*arguments))


def pickle_digest(value: object) -> str:
    """For plain Python that has no file. Unlike the other digests, it may change when the meaning does not."""
    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:_LENGTH]
    except (pickle.PicklingError, TypeError):  # nothing can be known of it, so it equals nothing else
        return uuid.uuid4().hex[:_LENGTH]


def _of_jaxpr(closed: Any) -> str:
    inputs = [f"{number} {variable.aval.str_short()}" for number, variable in enumerate(_opened(closed).invars)]
    return digest(_outputs(closed, inputs), _LENGTH)


def _opened(closed: Any) -> Any:
    return getattr(closed, "jaxpr", closed)


def _outputs(closed: Any, inputs: Sequence[str]) -> list[str]:
    """Each value is named by its operation and its operands' names. So order, and unused work, change nothing."""
    jaxpr = _opened(closed)
    names = dict(zip(jaxpr.invars, inputs, strict=True))
    names |= zip(jaxpr.constvars, map(array_digest, getattr(closed, "consts", [])), strict=True)

    def name_of(variable: Any) -> str:
        return array_digest(variable.val) if isinstance(variable, Literal) else names[variable]

    for equation in jaxpr.eqns:
        operands = [name_of(variable) for variable in equation.invars]
        if equation.primitive.name in _CALLS:
            results = _outputs(next(filter(_is_jaxpr, equation.params.values())), operands)
        else:
            options = {key: _of_option(key, value) for key, value in equation.params.items() if value is not None}
            operation = digest([equation.primitive.name, options, operands], _LENGTH)
            results = [f"{operation} {number}" for number in range(len(equation.outvars))]
        names |= zip(equation.outvars, results, strict=True)
    return [name_of(variable) for variable in jaxpr.outvars]


def _is_jaxpr(value: object) -> bool:
    return hasattr(value, "eqns")


def _of_option(key: str, value: object) -> object:
    if _is_jaxpr(value):
        return _of_jaxpr(value)
    if isinstance(value, tuple | list):
        return [_of_option(key, item) for item in value]
    return pickle_digest(value) if key == "callback" else re.sub(r" at 0x\w+", "", str(value))
