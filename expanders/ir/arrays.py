"""The IR's dtypes in NumPy, and the elements of array constants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, Callable, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from expanders.ir import dtypes, sizes
from expanders.ir.shapes import Shape

Array = NDArray[Any]

# Data that takes no more elements than this to work out may be read at will.
_CHEAP = 2**16
_KEPT = 2**12


class Outcome(NamedTuple):
    outputs: Sequence[Any]
    # The position of each written input -> its value after the run.
    writes: Mapping[int, Any]


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def rounded(value: Any, dtype: str) -> Array:
    """The value in this dtype, as a Cast would give it: floats overflow to infinity, integers wrap."""
    array = np.asarray(value)
    if array.dtype == numpy_dtype(dtype):
        return array
    if array.dtype.kind == "c" and dtype not in dtypes.COMPLEXES:
        array = array.real
    with np.errstate(all="ignore"):
        return array.astype(numpy_dtype(dtype))


def widest(value: Any) -> Array:
    """Floats as float64 and complex numbers as complex128; anything else as it is."""
    array = np.asarray(value)
    if array.dtype.kind in "biu":
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def over(axis: Any) -> Any:
    """An axis attr as NumPy takes it."""
    return (tuple(axis) or None) if isinstance(axis, (list, tuple)) else axis


class Data:
    """The elements of an array constant. `compute` gives them, from those of `operands`, when they are read.

    Symbolic data holds sizes among its numbers, and None for an element that is not known.
    """

    is_symbolic = False
    # The name of the weight that it is, if it is one.
    name = ""

    def __init__(
        self, shape: Shape, dtype: str, compute: Callable[..., Any], operands: Sequence[Data] = ()
    ) -> None:
        self.shape, self.dtype, self.size = shape, dtype, prod(shape)
        self._compute, self._operands = compute, operands
        # The most elements that reading it holds in one array; infinite if it cannot be read.
        self.cost: float = max([self.size, *[each.cost for each in operands]])
        self._array: Array | None = None
        self._key: object = id(self)

    @staticmethod
    def of(values: Any, dtype: str) -> Data:
        """Data that is at hand. It equals any other of the same elements."""
        array = np.asarray(values)
        is_symbolic = array.dtype == object and any(
            each is None or isinstance(each, sizes.Size) for each in array.flat
        )
        array = array if is_symbolic else rounded(array, dtype)
        data = Data(array.shape, dtype, lambda: array)
        data._array, data.is_symbolic = array, is_symbolic
        if is_symbolic:
            data._key = dtype, array.shape, tuple(map(sizes.key, array.flat))
        elif array.size <= _CHEAP:
            data._key = dtype, array.shape, array.tobytes()
        return data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Data) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return self.name or "array"

    @property
    def is_cheap(self) -> bool:
        return self.cost <= _CHEAP

    def read(self) -> Array:
        """Each step is computed once, and let go of after its last use. Large results are not kept."""
        steps = self._steps()
        uses = Counter(each for step in steps if step._array is None for each in step._operands)
        arrays: dict[Data, Array] = {}
        for step in steps:
            if step._array is not None:
                arrays[step] = step._array
                continue
            with np.errstate(all="ignore"):
                computed = step._compute(*[arrays[each] for each in step._operands])
            arrays[step] = rounded(computed, step.dtype).reshape(step.shape)
            if step.size <= _KEPT:
                # A copy, since a view would keep the whole of its operand.
                step._array = arrays[step].copy()
            uses.subtract(step._operands)
            for spent in {each for each in step._operands if not uses[each]}:
                del arrays[spent]
        return arrays[self]

    def _steps(self) -> list[Data]:
        ordered: dict[Data, None] = {}
        pending = [self]
        while pending:
            step = pending[-1]
            waiting = [each for each in step._operands if each not in ordered] if step._array is None else []
            if waiting:
                pending += waiting
            else:
                ordered[pending.pop()] = None
        return list(ordered)
