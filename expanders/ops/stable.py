"""Building blocks that stay finite and accurate where the textbook formula does not.

Each states its own derivative, because the steps of a stable form have kinks and infinities that the
function itself does not have.
"""

from expanders.ir import primitives as p
from expanders.ir.tensor import Over, Tensor
from expanders.ir.trace import Derivative, DerivativeRule
from expanders.ops.functions import equal, exp, log, maximum, tanh, where


def with_derivative(x: Tensor, y: Tensor, rule: DerivativeRule, elementwise: bool = True) -> Tensor:
    """`y`, a function of `x` alone, to be differentiated by `rule(x, y, dy)`."""
    if y.primitive is not None and y is not x:
        y.trace.derivatives[y] = Derivative(x, rule, elementwise)
    return y


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + e^-x). Where e^-x overflows, this is still the right 0."""
    return with_derivative(x, p.Reciprocal.of(1 + exp(-x)), lambda x, y, dy: dy * (y * (1 - y)))


def log1p(x: Tensor) -> Tensor:
    """ln(1 + x) for a finite x. The quotient cancels the rounding error of 1 + x."""
    rounded = 1 + x
    y = where(equal(rounded, 1), x, log(rounded) * (x / (rounded - 1)))
    return with_derivative(x, y, lambda x, y, dy: dy / (1 + x))


def expm1(x: Tensor) -> Tensor:
    """e^x - 1, as a product that does not cancel near 0."""
    return with_derivative(x, tanh(0.5 * x) * (exp(x) + 1), lambda x, y, dy: dy * exp(x))


def softplus(x: Tensor) -> Tensor:
    """ln(1 + e^x), with no positive exponent."""
    return with_derivative(x, maximum(x, 0) + log1p(exp(-abs(x))), lambda x, y, dy: dy * sigmoid(x))


def softmax(x: Tensor, axis: Over) -> Tensor:
    """e^x / sum(e^x), shifted by the maximum so that no exponent is positive."""
    weights = exp(x - x.max(axis))
    return with_derivative(
        x, weights / weights.sum(axis), lambda x, y, dy: softmax_gradient(y, dy, axis), elementwise=False
    )


def softmax_gradient(y: Tensor, dy: Tensor, axis: Over) -> Tensor:
    return y * (dy - (dy * y).sum(axis))


def log_softmax(x: Tensor, axis: Over) -> Tensor:
    """ln softmax(x), never taking the logarithm of a probability that has underflowed."""
    shifted = x - x.max(axis)
    y = shifted - log(exp(shifted).sum(axis))
    return with_derivative(x, y, lambda x, y, dy: dy - exp(y) * dy.sum(axis), elementwise=False)
