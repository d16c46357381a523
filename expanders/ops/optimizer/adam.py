"""The steps that the Adam family shares."""

from typing import Optional

from expanders.ops import Tensor, expect_broadcastable, expect_shape, sqrt


def average(old: Tensor, new: Tensor, beta: Tensor, one_minus_beta: Tensor) -> Tensor:
    return beta * old + one_minus_beta * new


def moments(m: Tensor, v: Tensor, grad: Tensor, *betas: Tensor) -> tuple[Tensor, Tensor]:
    """The new moving averages. `betas` are beta1, 1 - beta1, beta2 and 1 - beta2."""
    expect_shape(m.shape, v=v)
    expect_broadcastable(m.shape, grad=grad)
    return average(m, grad, *betas[:2]), average(v, grad * grad, *betas[2:])


def direction(m: Tensor, v: Tensor, eps: Tensor) -> Tensor:
    return m / (sqrt(v) + eps)


def step(
    param: Tensor, m: Tensor, v: Tensor, lr: Tensor, eps: Tensor, decay: Optional[Tensor] = None
) -> Tensor:
    """The new parameter, from the new moving averages."""
    expect_shape(param.shape, m=m)
    # The decay is taken off apart, so that the step, which may nearly cancel param, is rounded once less.
    decayed = param if decay is None else param - lr * decay * param
    return decayed - lr * direction(m, v, eps)
