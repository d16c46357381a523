"""What an op's definition gives on a set of inputs, and how far rounding them moves it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, widest
from expanders.ir.primitive import Primitive
from expanders.ir.registry import get_vm_impl_fn
from expanders.ops.defining import definition_key
from expanders.support.errors import Declined, ExpanderError, InvalidDefinition, explain

_NUDGES = 8
_GOLDEN = 0x9E3779B97F4A7C15


class NoDefinition(Declined):
    """A plugin's op that has registered nothing to be judged by."""


def evaluate(call: Call, inputs: Sequence[Array]) -> Outcome:
    """An output that the op leaves without a meaning is None."""
    name = call.cell.name
    function = get_vm_impl_fn(Primitive.named(definition_key(name)).with_attrs(call.attrs))
    if function is None:
        raise NoDefinition(
            f"{name} has no definition: register one with @vm_impl_registry.register({name!r})"
        )
    try:
        with np.errstate(all="ignore"):
            result = function(*[np.array(widest(array)) for array in inputs])
    except (ExpanderError, MemoryError):
        raise
    except Exception as error:
        raise InvalidDefinition(f"the definition of {name} failed: {explain(error)}") from error
    if not isinstance(result, Outcome):
        result = Outcome(result if isinstance(result, (tuple, list)) else (result,), {})
    return Outcome(
        [None if output is None else widest(output) for output in result.outputs],
        {position: widest(value) for position, value in result.writes.items()},
    )


def nudged_outcomes(call: Call, inputs: Sequence[Array], dtype: str) -> list[Outcome]:
    """The definition on inputs that are each off by a rounding error in `dtype`."""
    step = dtypes.epsilon(dtype)
    return [
        evaluate(call, [_nudged(widest(array), step, salt) for array in inputs]) for salt in range(_NUDGES)
    ]


def _nudged(array: Array, step: float, salt: int) -> Array:
    """The nudge is a hash of the value, so that equal values stay equal and a tie stays a tie."""
    if array.dtype.kind == "c":
        return np.asarray(_nudged(array.real, step, salt) + 1j * _nudged(array.imag, step, salt))
    if array.dtype.kind != "f":
        return array
    bits = np.atleast_1d(array + 0.0).view(np.uint64) + np.uint64(salt + 1)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(_GOLDEN)
    return np.asarray(array * (1 + step * (bits / 2.0**63 - 1).reshape(array.shape)))
