"""Building blocks that stay finite and accurate where the textbook formula does not.

Each states its own derivative, because the steps of a stable form have kinks and infinities that the
function itself does not have.
"""

from expanders import primitives as p
from expanders.ir.builder import with_derivative
from expanders.ir.tensor import Over, Tensor
from expanders.ops.functions import exp, log, log1p, maximum


def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + e^-x). Where e^-x overflows, this is still the right 0."""
    return with_derivative(x, p.Reciprocal(1 + exp(-x)), lambda x, y, dy: dy * (y * (1 - y)))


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
