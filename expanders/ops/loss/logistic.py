"""The cross entropy of sigmoid(logits), and its slope, in forms where a confident logit cancels nothing."""

from expanders.ops import Tensor, exp, log1p, softplus, where, with_derivative
from expanders.ops.stable import sigmoid_slope, weighted


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """labels softplus(-logits) + (1 - labels) softplus(logits): a ramp, plus a tail that vanishes."""
    loss = weighted((logits > 0).floating() - labels, logits) + _tail(logits)
    return with_derivative(
        (logits, labels), loss, lambda x, z, loss, dy: (dy * cross_entropy_slope(x, z), -weighted(dy, x))
    )


def scaled_cross_entropy(logits: Tensor, labels: Tensor, pos_weight: Tensor) -> Tensor:
    """The same, with the first term times pos_weight."""
    positive, negative = pos_weight * labels, 1 - labels
    loss = weighted(positive, softplus(-logits)) + weighted(negative, softplus(logits))

    def gradients(x: Tensor, z: Tensor, pos_weight: Tensor, loss: Tensor, dy: Tensor) -> tuple[Tensor, ...]:
        along_labels = (pos_weight - 1) * _tail(x) - where(x > 0, x, weighted(pos_weight, x))
        return dy * _slope(x, positive, negative), weighted(dy, along_labels), weighted(dy * z, softplus(-x))

    return with_derivative((logits, labels, pos_weight), loss, gradients)


def cross_entropy_slope(logits: Tensor, labels: Tensor) -> Tensor:
    """sigmoid(logits) - labels."""
    slope = _slope(logits, labels, 1 - labels)
    return with_derivative((logits, labels), slope, lambda x, z, slope, dy: (dy * sigmoid_slope(x), -dy))


def _tail(x: Tensor) -> Tensor:
    return log1p(exp(-abs(x)))


def _slope(x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """negative sigmoid(x) - positive sigmoid(-x)."""
    small = exp(-abs(x))
    return (negative * where(x > 0, 1, small) - positive * where(x > 0, small, 1)) / (1 + small)
