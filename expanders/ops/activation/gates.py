"""Activations of the form x gate(x), and their slopes."""

import math
from typing import Union

from expanders.ops import Tensor, exp, maximum, minimum, primitives, with_derivative

# GeLU's (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative x.
GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
FAST_GELU_SCALE = 1.702


def gated(x: Tensor, negated_logit: Tensor) -> Tensor:
    """x sigmoid(z), given -z: the caller folds the sign into its constants."""
    return x / (1 + exp(negated_logit))


def gated_slope(x: Tensor, negated_logit: Tensor, logit_slope: Union[Tensor, float]) -> Tensor:
    """The derivative of x sigmoid(z), given -z and dz/dx."""
    gate = primitives.Reciprocal(1 + exp(negated_logit))
    # Multiplied from the left, so that a saturated gate gives 0 before anything can overflow.
    return gate + gate * (1 - gate) * x * logit_slope


def gelu_slope(x: Tensor) -> Tensor:
    # The gate is saturated long before this bound, which keeps dz/dx finite.
    square = minimum(x * x, 900)
    return gated_slope(x, x * (-GELU_LINEAR - GELU_CUBIC * square), GELU_LINEAR + 3 * GELU_CUBIC * square)


def swish_slope(x: Tensor, scale: float) -> Tensor:
    return gated_slope(x, -scale * x, scale)


def swish(x: Tensor, scale: float) -> Tensor:
    """x sigmoid(scale x)."""
    y = gated(x, -scale * x)
    return with_derivative(x, y, lambda x, y, dy: dy * swish_slope(x, scale))


def hard_sigmoid(x: Tensor) -> Tensor:
    # x + 3 is exact near -3, where x/6 + 1/2 would cancel.
    return minimum(6, maximum(0, x + 3)) / 6
