"""A graph's error at one point, against mpmath."""

from functools import partial

import ml_dtypes
import numpy as np
from mpmath import mp, mpc, mpf

BITS = 640
STEP = mpf(2) ** -100
# 2^16 times float32's smallest normal number. Below it, any result that is as small is right.
NEAR_UNDERFLOW = 2.0**-110


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def ulps(got, want, dtype, underflow=NEAR_UNDERFLOW):
    """|got - want| in units of want's last place. An infinity counts as the first power of 2 too large."""
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    got, want = (np.clip(each, -(2.0**info.maxexp), 2.0**info.maxexp) for each in (got, want))
    exponent = np.frexp(np.clip(np.abs(want), float(info.tiny), float(info.max)))[1] - 1
    error = np.abs(got - want) / np.ldexp(float(info.eps), exponent)
    negligible = (np.abs(want) < underflow) & (np.abs(got) < 2 * underflow)
    return np.where(negligible, 0, np.where(np.isnan(error), np.inf, error))


def result(formula, position, *inputs):
    """One real result of a formula. A complex result counts as two."""
    results = formula.function(*inputs)
    if isinstance(results, mpc) and formula.pack:
        results = results.real, results.imag
    return mpf(results[position] if isinstance(results, tuple) else results)


def slope(function, position, side, *inputs):
    """The derivative in one input, from the left (-1) or the right (1)."""
    step = side * STEP * (abs(inputs[position]) or STEP**2)
    moved = (*inputs[:position], inputs[position] + step, *inputs[position + 1 :])
    return (function(*moved) - function(*inputs)) / step


def limit(function, direction):
    near, far = function(direction * mpf(2) ** 200), function(direction * mpf(2) ** 400)
    return far * mp.inf if abs(far) > max(1, 1.5 * abs(near)) else far


def condition(function, x, y):
    """|x f'(x) / f(x)| on the side where it is smaller, so that a jump excuses nothing."""
    return min(abs(function(x * (1 + side * 2**-40)) / y - 1) * 2**40 for side in (-1, 1)) if y else 1


def error(function, x, got, dtype):
    """In ULP, divided by the condition number where that exceeds 1. It is 0 where `function` has no value."""
    with mp.workprec(BITS):
        try:
            if np.isinf(x):
                return float(ulps(got, float(limit(function, int(np.sign(x)))), dtype, underflow=0))
            want = function(mpf(x))
        except ZeroDivisionError:
            return 0.0
        raw = float(ulps(got, float(want), dtype))
        try:
            return raw / max(1, float(condition(function, mpf(x), want))) if 0.5 < raw < np.inf else raw
        except (ZeroDivisionError, TypeError):
            return raw


def functions(formula, held, swept, position, wrt=None):
    """A result, or its gradient for input `wrt`, as a function of the swept input.

    A gradient is two functions, since at a kink the slope of either side is right.
    """

    def along(function, x):
        return function(*(x if at == swept else mpf(value) for at, value in enumerate(held)))

    value = partial(result, formula, position)
    if wrt is None:
        return [partial(along, value)]
    return [partial(along, partial(slope, value, wrt, side)) for side in (1, -1)]
