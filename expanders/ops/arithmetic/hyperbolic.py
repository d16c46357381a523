"""Hyperbolic functions that overflow only where their values do."""

import math

from expanders.ir import dtypes
from expanders.ops import Tensor, exp, log, log1p, tanh, where, with_derivative


def cosh(x: Tensor) -> Tensor:
    # e^x overflows a little before e^x / 2 does, so the half goes between two factors of e^(x/2).
    root = exp(0.5 * abs(x))
    half_exp = 0.5 * root * root
    return with_derivative(x, half_exp + 0.25 / half_exp, lambda x, y, dy: dy * sinh(x))


def sinh(x: Tensor) -> Tensor:
    # A product, where e^x - e^-x would cancel near 0.
    return with_derivative(x, tanh(x) * cosh(x), lambda x, y, dy: dy * cosh(x))


def is_far(x: Tensor) -> Tensor:
    """Where x^2 + 1 and x^2 - 1 round to x^2, which is long before x^2 overflows."""
    return x > 1 / math.sqrt(dtypes.epsilon(x.dtype))


def inverse_hyperbolic(x: Tensor, near_excess: Tensor) -> Tensor:
    """ln(1 + near_excess), or ln(2x) where x is far, which asinh and acosh both tend to."""
    return where(is_far(x), log(x) + math.log(2), log1p(near_excess))
