"""Counting the arithmetic of a JAX function from its trace."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr


def count_flop(function: Callable[..., Any], *arguments: Any) -> float:
    """Twice the multiply-adds of the products and convolutions that its results depend on."""
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    return _flop(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def _flop(jaxpr: Jaxpr) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        params = equation.params
        shapes = [getattr(v.aval, "shape", ()) for v in (*equation.invars, *equation.outvars)]
        inner = [_flop(branch) for branch in jaxprs_in_params(params)]
        match equation.primitive.name:
            case "dot_general":
                (summed_axes, _), _ = params["dimension_numbers"]
                total += 2 * math.prod(shapes[2]) * math.prod(shapes[0][axis] for axis in summed_axes)
            case "conv_general_dilated":
                taps = math.prod(shapes[1]) / shapes[1][params["dimension_numbers"].rhs_spec[0]]
                total += 2 * math.prod(shapes[2]) * taps / math.prod(params["lhs_dilation"])
            case _:
                total += sum(inner) * params.get("length", 1)
    return total
