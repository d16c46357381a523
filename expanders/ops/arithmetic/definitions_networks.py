"""The elementary functions that today's networks add."""

import numpy as np

from expanders.ops.defining import Array, definition


@definition("Log1p", x=lambda x: np.where(x > -1, x, 0.99 / x))
def log1p(x: Array) -> Array:
    return np.log1p(x)


@definition("Expm1")
def expm1(x: Array) -> Array:
    return np.expm1(x)


@definition("Atanh", x=lambda x: np.where(np.abs(x) < 1, x, 0.99 / x))
def atanh(x: Array) -> Array:
    return np.arctanh(x)
