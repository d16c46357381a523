"""How a definition and its domain are registered, and the helpers that definitions share."""

import inspect
from functools import cache, partial
from typing import Any, Callable, Optional

import numpy as np

from expanders.ir.arrays import over, widest
from expanders.ir.registry import domain_registry, vm_impl_registry
from expanders.ir.tensor import BUILT_IN

# A definition takes and gives arrays; NumPy's own types would only be noise in a formula.
Array = Any
Function = Callable[..., Any]


def definition_key(op: str) -> str:
    """Tanh names both a primitive and an op, and the op's definition must not be the primitive's kernel."""
    return f"op:{op}" if op in BUILT_IN else op


@cache
def _parameters(function: Function) -> "tuple[str, ...]":
    return tuple(inspect.signature(function).parameters)


def _with_attrs(function: Function, attrs: "dict[str, Any]") -> Function:
    parameters = _parameters(function)
    return partial(function, **{name: value for name, value in attrs.items() if name in parameters})


def definition(
    *ops: str,
    domain: Optional[Function] = None,
    absolute_near_zero: bool = False,
    moderate_in_float16: bool = False,
    **ranges: Function,
) -> Callable[[Function], Function]:
    """Registers a definition for these ops.

    Inputs are drawn from all reals. `ranges` maps single ones, by name, into the op's domain; then `domain`
    maps them all together, where one depends on another. `absolute_near_zero` says that the op's small
    results are right to an absolute error, not a relative one. `moderate_in_float16` says that a graph which
    computes in float16 alone cannot be right for large inputs.
    """

    def register(function: Function) -> Function:
        def factory(primitive: Any) -> Function:
            bound = _with_attrs(function, getattr(primitive, "attrs", {}))
            return lambda *arrays, **attrs: bound(*map(widest, arrays), **attrs)

        def into_domain(*arrays: Array, **attrs: Any) -> Any:
            if ranges:
                names = _parameters(function)
                arrays = tuple(ranges[name](x) if name in ranges else x for name, x in zip(names, arrays))
            return _with_attrs(domain, attrs)(*arrays) if domain else arrays

        vars(factory).update(absolute_near_zero=absolute_near_zero, moderate_in_float16=moderate_in_float16)
        for op in ops:
            vm_impl_registry.register_builtin(definition_key(op))(factory)
            domain_registry.register_builtin(op)(into_domain)
        return function

    return register


def beside_channels(x: Array, channels_last: bool) -> "tuple[int, ...]":
    """Every axis but the channel axis."""
    return tuple(range(x.ndim - 1)) if channels_last else (0, *range(2, x.ndim))


def per_channel(x: Array, channels_last: bool, *vectors: Array) -> "list[Array]":
    return [np.expand_dims(vector, beside_channels(x, channels_last)) for vector in vectors]


def times(weight: Array, x: Array) -> Array:
    """weight x, with its limit of 0 where weight is 0 and x is infinite."""
    return weight * np.where((weight == 0) & np.isinf(x), 0, x)


def logistic(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def log_probabilities(x: Array, axis: Any) -> Array:
    # Elements at +inf share all the probability.
    x = np.where(np.isposinf(x.max(over(axis), keepdims=True)), np.where(np.isposinf(x), 0, -np.inf), x)
    return x - np.logaddexp.reduce(x, over(axis), keepdims=True)


def positive(x: Array) -> Array:
    return np.abs(x) + 0.125


def nonzero(x: Array) -> Array:
    return np.where(np.abs(x) < 0.125, 1, x)


def signed_unit(x: Array) -> Array:
    """Into (-1, 1)."""
    return x / (1 + np.abs(x))


def unit(x: Array) -> Array:
    """Into (0, 1)."""
    return (1 + signed_unit(x)) / 2


def between(low: float, high: float) -> Function:
    return lambda x: low + (high - low) * unit(x)


def zero_or_one(x: Array) -> Array:
    return (x > 0) * 1.0
