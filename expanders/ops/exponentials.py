"""Sums of exponentials over rows that may be masked with -inf, in part or whole."""

import math

from expanders.ir.tensor import Over, Tensor
from expanders.ops.functions import exp, where
from expanders.ops.stable import clamp, largest, log_of_sum, stop_gradient


def shifted_exponentials(x: Tensor, axis: Over) -> tuple[Tensor, Tensor]:
    """e^(x - shift), and the shift: each row's maximum, kept finite. A result must not depend on it."""
    shift = stop_gradient(x, clamp(x.max(axis), -largest(x), largest(x)))
    return exp(x - shift), shift


def is_all_masked(total: Tensor) -> Tensor:
    """From a row's sum of shifted exponentials, to which its maximum would add 1."""
    # Not `== 0`, since a fast Exp gives a tiny number at -inf.
    return total < 0.5


def log_sum_exp(x: Tensor, axis: Over) -> tuple[Tensor, Tensor]:
    """ln sum(e^x) as two terms: the shift, and the small rest, which adding the shift would round away."""
    weights, shift = shifted_exponentials(x, axis)
    return shift, where(is_all_masked(weights.sum(axis)), -math.inf, log_of_sum(weights, axis))
