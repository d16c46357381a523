"""The IR's dtypes in NumPy."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from expanders.ir import dtypes

Array = NDArray[Any]


class Outcome(NamedTuple):
    outputs: Sequence[Any]
    # The position of each written input -> its value after the run.
    writes: Mapping[int, Any]


@cache
def numpy_dtype(dtype: str) -> "np.dtype[Any]":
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
