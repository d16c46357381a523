"""Activations of the form x gate(x), with their slopes and curvatures.

Each bounds x where its gate is saturated, so that an infinite x gives the limit and not 0 times infinity.
The order of the steps is what keeps the error within 4 ULP: run `make accuracy` after changing one.
"""

import math
from functools import reduce
from typing import Annotated, Optional, Union

from expanders.expansion.cell import listed
from expanders.ops import Tensor, choice, erfc, exp, maximum, minimum, where, with_derivative
from expanders.ops.stable import clamp, gated, is_half

Approximation = Annotated[str, choice({"none": 0, "tanh": 1})]

# GeLU's (1 + tanh(u)) / 2 is sigmoid(z), with z = 2u = LINEAR x + CUBIC x^3. That does not cancel for x < 0.
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR
FAST_GELU_SCALE = 1.702
_SWISHES = {1: "SiLU", FAST_GELU_SCALE: "FastGeLU"}
# The normal density at 0, and the exact GeLU's slope as 1/2 + x P(x^2), from P's highest term down.
PEAK = 1 / math.sqrt(2 * math.pi)
SERIES = [PEAK * (2 * n + 2) / ((2 * n + 1) * (-2) ** n * math.factorial(n)) for n in reversed(range(7))]
# Past these a gate is exactly 0 or 1, even in float64.
GELU_SATURATED, SIGMOID_SATURATED = 40, 1000
# The fifth power of 40 is past float16.
GELU_SATURATED_IN_HALF = 8


def swish(x: Tensor, scale: float) -> Tensor:
    """x sigmoid(scale x)."""
    if op := listed(_SWISHES.get(scale, "")):
        return op(x)
    bounded = maximum(-SIGMOID_SATURATED, x)
    y = gated(bounded, scale * x) if is_half(x) else bounded / (1 + exp(-scale * x))
    return with_derivative(x, y, lambda x, y, dy: swish_gradient(x, dy, scale))


def swish_gradient(x: Tensor, dy: Tensor, scale: float) -> Tensor:
    if op := listed(_SWISHES.get(scale, "") + "Grad"):
        return op(dy, x)
    return dy * swish_slope(x, scale)


def swish_slope(x: Tensor, scale: float) -> Tensor:
    t = minimum(SIGMOID_SATURATED, abs(x))
    z = t if scale == 1 else _logit(t, scale - 2)
    return with_derivative(x, _slope(x, z), lambda x, y, dy: dy * (scale * _curvature(z, z, 2 - z)))


def gelu(x: Tensor, approximate: str) -> Tensor:
    """x times the normal distribution function of x, or its approximation by tanh."""
    if op := listed("GeluExt") or (listed("GeLU") if approximate == "tanh" else None):
        return op(x, approximate=approximate)
    bounded = maximum(-GELU_SATURATED, x)
    if approximate == "none":
        y = bounded * (0.5 * erfc(-math.sqrt(0.5) * x))
    elif is_half(x):
        y = gated(bounded, x * (LINEAR + CUBIC * (x * x)))
    else:
        y = bounded / (1 + exp(x * (-LINEAR - CUBIC * (x * x))))
    return with_derivative(x, y, lambda x, y, dy: gelu_gradient(x, dy, approximate))


def gelu_gradient(x: Tensor, dy: Tensor, approximate: str) -> Tensor:
    if op := listed("GeluGradExt"):
        return op(dy, x, approximate=approximate)
    if approximate == "tanh" and (op := listed("GeLUGrad")):
        return op(dy, x, gelu(x, approximate))
    return dy * gelu_slope(x, approximate)


def gelu_slope(x: Tensor, approximate: str) -> Tensor:
    return _exact_gelu_slope(x) if approximate == "none" else _tanh_gelu_slope(x)


def _exact_gelu_slope(x: Tensor) -> Tensor:
    """The normal distribution function, plus x times the density."""
    t = clamp(x, -GELU_SATURATED, GELU_SATURATED)
    u = -math.sqrt(0.5) * t
    bell = exp(-(u * u))
    # erfc(u) - 2/sqrt(pi) u bell, with the largest term split off unrounded.
    slope = 0.5 * (erfc(u) - ((2 / math.sqrt(math.pi) - 1) * u + (u - 1)) * bell - bell)
    if x.dtype != "float64":
        # Between -3/4 and 0 the difference magnifies erfc's error, so a Taylor series stands in.
        square = t * t
        series = reduce(lambda total, term: total * square + term, SERIES[2:], SERIES[0] * square + SERIES[1])
        slope = where(square < 0.75**2, 0.5 + t * series, slope)
    return with_derivative(x, slope, lambda x, y, dy: dy * (exp(-0.5 * (t * t)) * PEAK * (2 - t * t)))


def _tanh_gelu_slope(x: Tensor) -> Tensor:
    t = minimum(GELU_SATURATED_IN_HALF if is_half(x) else GELU_SATURATED, abs(x))
    h = CUBIC * (t * t)
    z, excess = _logit(t, LINEAR - 2 + h), 2 * t * h

    def curvature(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        # In terms of z wherever possible, so that its rounding error cancels.
        spread = z * (LINEAR + 5 * h) + 2 * h * excess
        return dy * _curvature(z, spread, 2 * (2 - z), (2 - z) * (LINEAR - 2 + 5 * h) + 2 * h * (1 - excess))

    return with_derivative(x, _slope(x, z, excess), curvature)


def _logit(t: Tensor, rest: Union[Tensor, float]) -> Tensor:
    """(2 + rest) t. Only the smaller term has a rounding error."""
    return 2 * t + rest * t


def _slope(x: Tensor, z: Tensor, excess: Optional[Tensor] = None) -> Tensor:
    """The derivative of x sigmoid(z) for an odd z(x), given z and x z' - z at |x|.

    At -|x| it is s (1 - x z' (1 - s)) with s = 1 / (1 + e^z), and at |x| it is 1 less that.
    """
    d = 1 + exp(z)
    small = z / d if excess is None else z / d + (excess / d - excess)
    left = gated(1 - z + small, -z) if is_half(x) else (1 - z + small) / d
    return where(x < 0, left, 1 - left)


def _curvature(z: Tensor, spread: Tensor, lead: Tensor, rest: Union[Tensor, float] = 0) -> Tensor:
    """The second derivative, given spread = x z'^2 and lead + rest = 2z' + x z'' - spread at |x|.

    It is s (1 - s) (lead + rest + 2 spread s), with the small terms summed first.
    """
    d = 1 + exp(z)
    small = (2 * spread - (lead + rest + 2 * spread / d)) / d
    return gated(lead + (rest + small), -z) if is_half(z) else (lead + (rest + small)) / d


def hard_sigmoid(x: Tensor) -> Tensor:
    if op := listed("HSigmoid"):
        return op(x)
    # x + 3 is exact near -3, where x/6 + 1/2 would cancel.
    return clamp(x + 3, 0, 6) / 6
