"""Reductions."""

from typing import Any

import numpy as np

from expanders.ir.arrays import over
from expanders.ops.defining import Array, definition


@definition("ReduceMean")
def reduce_mean(x: Array, axis: Any = None, keep_dims: bool = False) -> Array:
    return np.mean(x, over(axis), keepdims=keep_dims)


@definition("MeanExt")
def mean_ext(x: Array, dim: Any = None, keepdim: bool = False) -> Array:
    return reduce_mean(x, dim, keepdim)


def _in_range_of(x: Array, dtype: Any) -> Array:
    """A float that an integer dtype cannot hold has no defined conversion."""
    return (np.abs(x) % 100 if "int" in (dtype or "") else x,)


@definition("SumExt", domain=_in_range_of)
def sum_ext(x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Array:
    return np.sum(x.astype(dtype) if "int" in (dtype or "") else x, over(dim), keepdims=keepdim)


@definition("SquareSumV1")
def square_sum(x: Array, axis: Any = None) -> Array:
    return np.sum(np.square(x, dtype=np.result_type(x.sum())), over(axis))


@definition("SquareSumAll")
def square_sum_all(x: Array, y: Array) -> Array:
    return square_sum(x), square_sum(y)


@definition("EqualCount")
def equal_count(x: Array, y: Array) -> Array:
    return np.count_nonzero(x == y)


@definition("FloatStatus", x=lambda x: np.where(x > 500, np.inf, np.where(x < -20, np.nan, x)))
def float_status(x: Array) -> Array:
    return np.array([0.0 if np.isfinite(x).all() else 1.0])


def _with_value(position: Any, x: Array, axis: int, keep_dims: bool) -> Array:
    x = np.atleast_1d(x)
    index = position(x, axis, keepdims=True)
    found = index, np.take_along_axis(x, index, axis)
    return found if keep_dims else tuple(each.squeeze(axis) for each in found)


@definition("ArgMaxWithValue")
def argmax_with_value(x: Array, axis: int = 0, keep_dims: bool = False) -> Array:
    return _with_value(np.argmax, x, axis, keep_dims)


@definition("ArgMinWithValue")
def argmin_with_value(x: Array, axis: int = 0, keep_dims: bool = False) -> Array:
    return _with_value(np.argmin, x, axis, keep_dims)


@definition("LogSumExp")
def log_sum_exp(x: Array, dim: Any = None, keepdim: bool = False) -> Array:
    total = np.logaddexp.reduce(np.atleast_1d(x), over(dim), keepdims=True)
    return total if keepdim else np.squeeze(total, over(dim))


@definition("Var")
def variance(x: Array, dim: Any = None, correction: float = 1, keepdim: bool = False) -> Array:
    x = np.atleast_1d(x)
    shifted = x - x.min(over(dim), keepdims=True)
    squares = np.square(shifted - shifted.mean(over(dim), keepdims=True)).sum(over(dim), keepdims=keepdim)
    return squares / np.maximum(x.size // squares.size - correction, 0)
