"""The reductions of today's networks."""

from typing import Any

import numpy as np

from expanders.ir.arrays import over
from expanders.ops.defining import Array, definition


@definition("LogSumExp", absolute_near_zero=True)
def log_sum_exp(x: Array, dim: Any = None, keepdim: bool = False) -> Array:
    total = np.logaddexp.reduce(np.atleast_1d(x), over(dim), keepdims=True)
    return total if keepdim else np.squeeze(total, over(dim))


@definition("Var")
def variance(x: Array, dim: Any = None, correction: float = 1, keepdim: bool = False) -> Array:
    x = np.atleast_1d(x)
    shifted = x - x.min(over(dim), keepdims=True)
    squares = np.square(shifted - shifted.mean(over(dim), keepdims=True)).sum(over(dim), keepdims=keepdim)
    return squares / np.maximum(x.size // squares.size - correction, 0)
