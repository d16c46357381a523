"""Hyperbolic functions that overflow only where their values do."""

import math

from expanders.ir import dtypes
from expanders.ops import Tensor, exp, expm1, log, log1p, where, with_derivative


def _half_exp(x: Tensor) -> Tensor:
    """e^|x| / 2. e^|x| overflows a little sooner, so the half goes between its two square roots."""
    root = exp(0.5 * abs(x))
    return 0.5 * root * root


def cosh(x: Tensor) -> Tensor:
    half_exp = _half_exp(x)
    return with_derivative(x, half_exp + 0.25 / half_exp, lambda x, y, dy: dy * sinh(x))


def sinh(x: Tensor) -> Tensor:
    # With e^|x| - 1, since e^x - e^-x would cancel near 0. Far out, e^-|x| is lost in rounding.
    excess = expm1(abs(x))
    is_near = excess < 1 / dtypes.epsilon(x.dtype)
    magnitude = where(is_near, 0.5 * (excess + excess / (excess + 1)), _half_exp(x))
    return with_derivative(x, where(x < 0, -magnitude, magnitude), lambda x, y, dy: dy * cosh(x))


def is_far(x: Tensor) -> Tensor:
    """Where x^2 + 1 and x^2 - 1 round to x^2, which is long before x^2 overflows."""
    return x > 1 / math.sqrt(dtypes.epsilon(x.dtype))


def inverse_hyperbolic(x: Tensor, near_excess: Tensor) -> Tensor:
    """ln(1 + near_excess), or ln(2x) where x is far, which asinh and acosh both tend to."""
    return where(is_far(x), log(x) + math.log(2), log1p(near_excess))
