"""Building blocks that stay finite and accurate where the textbook formula does not.

Each states its own derivative, because the steps of a stable form have kinks and infinities that the
function itself does not have.
"""

import math
from typing import Optional, Union

from expanders import primitives as p
from expanders.expansion.cell import listed
from expanders.ir import dtypes, sizes
from expanders.ir.builder import with_derivative
from expanders.ir.tensor import Over, Tensor, full, without_overflow
from expanders.ops.functions import exp, log, log1p, maximum, minimum, where
from expanders.support.errors import Declined

# How much larger than its result the steps of a formula may be in float16, where nothing bounds them.
HEADROOM = 256


def is_half(x: Tensor) -> bool:
    """Whether steps on x are in float16, which ends at 65504 and is subnormal below 6e-5."""
    return x.dtype == "float16"


def as_float(x: Tensor) -> Tensor:
    """`x.floating()`, declined where that is float16 and could turn an integer into infinity."""
    y = x.floating()
    if is_half(y) and x.dtype in dtypes.INTEGERS and largest(x) > largest(y):
        raise Declined(f"the op computes in float16, which cannot hold every {x.dtype}", (x, "data_type"))
    return y


def stop_gradient(x: Tensor, y: Tensor) -> Tensor:
    """`y`, which is computed from `x` but adds nothing to a gradient."""
    return with_derivative(x, y, lambda x, y, dy: None, elementwise=False)


def largest(x: Tensor) -> float:
    """The largest finite number of x's dtype. Comparing with it is far faster in AKG than IsInf."""
    return dtypes.FINITE_RANGE[x.dtype][1]


def at_most(x: Tensor, bound: float) -> Tensor:
    """x <= bound, for a bound >= 0. Rounding it up to a float16 would let one more value pass."""
    if is_half(x):
        bound = min(bound, largest(x))
        bound -= bound % 2.0 ** max(math.frexp(bound)[1] - dtypes.SIGNIFICAND_BITS[x.dtype], -24)
    return x <= bound


def clamp(x: Tensor, low: Union[Tensor, float], high: Union[Tensor, float]) -> Tensor:
    # x stands second, where AKG keeps a NaN.
    return minimum(high, maximum(low, x))


def weighted(weight: Tensor, x: Tensor, summary: Optional[Tensor] = None) -> Tensor:
    """weight x, where a weight of 0 gives 0 even for an infinite x. NaN stays NaN.

    A `summary` is a smaller tensor that is NaN wherever x is, and so is cheaper to test.
    """
    zero_or_nan = minimum(0, abs(x if summary is None else summary))
    y = where(weight == zero_or_nan, 0, weight * x)
    return with_derivative((weight, x), y, lambda weight, x, y, dy: (weighted(dy, x), dy * weight))


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + e^-x). Where e^-x overflows, this is still the right 0."""
    if op := listed("Sigmoid"):
        return op(x)
    y = gated(1, x) if is_half(x) else p.Reciprocal(1 + exp(-x))
    return with_derivative(x, y, lambda x, y, dy: dy * sigmoid_slope(x))


def gated(x: Union[Tensor, float], z: Tensor) -> Tensor:
    """x sigmoid(z) for float16, where e^-z overflows from z = -11 down, long before the product vanishes."""
    root = exp(-0.5 * abs(z))
    factor = where(z < 0, root, 1)
    return x * factor * (factor / (1 + root * root))


def sigmoid_slope(x: Tensor) -> Tensor:
    """sigmoid(x) (1 - sigmoid(x)), without the difference."""
    small = exp(-abs(x))
    return small / (1 + small * (2 + small))


def softplus(x: Tensor) -> Tensor:
    """ln(1 + e^x), with no positive exponent."""
    if op := listed("Softplus"):
        return op(x)
    return with_derivative(x, maximum(x, 0) + log1p(exp(-abs(x))), lambda x, y, dy: softplus_gradient(x, dy))


def softplus_gradient(x: Tensor, dy: Tensor) -> Tensor:
    if op := listed("SoftplusGrad"):
        return op(dy, x)
    return dy * sigmoid(x)


def below_maximum(x: Tensor, axis: Over) -> Tensor:
    """x - max(x), which leaves no exponent positive. It is 0 where x is +inf."""
    return where(x > largest(x), 0, x - x.max(axis))


def softmax(x: Tensor, axis: Over, takes_infinity: bool = True) -> Tensor:
    """e^x / sum(e^x). Taking +inf costs a Select, which is slow in a runtime that does not fuse it."""
    if op := listed("Softmax"):
        return op(x, axis=axis)
    weights = summable_weights(exp(below_maximum(x, axis) if takes_infinity else x - x.max(axis)), axis)

    def gradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        # In float16 the rounded y is too far from summing to 1, unless the mean of dy is near 0 already.
        return softmax_gradient(y, dy - (dy * y).sum(axis) if is_half(x) else dy, axis)

    return with_derivative(x, weights / weights.sum(axis), gradient, elementwise=False)


def _shrink(weights: Tensor, axis: Over) -> Optional[Tensor]:
    """For each row of weights up to 1, a factor that keeps its sum finite. None if no row can need one."""
    if not is_half(weights) or sizes.surely_less(count := weights.count(axis), 2**15):
        return None
    factor = 2.0**-8 if not sizes.surely_less(2**23, count) else 2.0**-14
    return where(weights.sum(axis) > largest(weights), full((), factor, weights.dtype), 1)


def summable_weights(weights: Tensor, axis: Over) -> Tensor:
    """Weights of at most 1, in the same proportions, with a finite sum."""
    shrink = _shrink(weights, axis)
    return weights if shrink is None else weights * shrink


def log_of_sum(weights: Tensor, axis: Over) -> Tensor:
    """For weights of at most 1."""
    shrink = _shrink(weights, axis)
    return log(weights.sum(axis)) if shrink is None else log((weights * shrink).sum(axis)) - log(shrink)


def softmax_gradient(y: Tensor, dy: Tensor, axis: Over) -> Tensor:
    if op := listed("SoftmaxBackward"):
        return op(dy, y, dim=axis)
    return without_overflow(lambda dy: y * (dy - (dy * y).sum(axis)), dy, headroom=2)


def log_softmax(x: Tensor, axis: Over) -> Tensor:
    """ln softmax(x), never taking the logarithm of a probability that has underflowed."""
    if op := listed("LogSoftmax"):
        return op(x, axis=axis)
    shifted = below_maximum(x, axis)
    y = shifted - log_of_sum(exp(shifted), axis)
    return with_derivative(x, y, lambda x, y, dy: log_softmax_gradient(y, dy, axis), elementwise=False)


def log_softmax_gradient(y: Tensor, dy: Tensor, axis: Over) -> Tensor:
    if op := listed("LogSoftmaxGrad"):
        return op(y, dy, axis=axis)
    headroom = int(dy.count(axis)) if is_half(dy) else 1
    return without_overflow(lambda dy: dy - exp(y) * dy.sum(axis), dy, headroom=headroom)
