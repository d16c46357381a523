"""The steps that the Adam family shares."""

from typing import NamedTuple, Optional

from expanders.ir.tensor import without_overflow
from expanders.ops import Tensor, expect_broadcastable, expect_shape, maximum, sqrt
from expanders.ops.scaling import inverse_of
from expanders.ops.stable import is_half


def average(old: Tensor, new: Tensor, beta: Tensor, one_minus_beta: Tensor) -> Tensor:
    return beta * old + one_minus_beta * new


class Moments(NamedTuple):
    m: Tensor
    v: Tensor
    # sqrt(v) where it is not to be found from v: in float16, the square of a gradient of 1e-4 is 0.
    root: Optional[Tensor]


def moments(m: Tensor, v: Tensor, grad: Tensor, *betas: Tensor) -> Moments:
    """The new moving averages. `betas` are beta1, 1 - beta1, beta2 and 1 - beta2."""
    expect_shape(m.shape, v=v)
    expect_broadcastable(m.shape, grad=grad)
    new_m = average(m, grad, *betas[:2])
    if not is_half(v):
        return Moments(new_m, average(v, grad * grad, *betas[2:]), None)
    beta, one_minus_beta = betas[2:]
    old, new = sqrt(beta) * sqrt(v), sqrt(one_minus_beta)
    scale = inverse_of(maximum(old, new * abs(grad)))
    root = sqrt((old * scale) ** 2 + (new * scale * grad) ** 2) / scale
    return Moments(new_m, beta * v + one_minus_beta * grad * grad, root)


def step(param: Tensor, new: Moments, lr: Tensor, eps: Tensor, decay: Optional[Tensor] = None) -> Tensor:
    """The new parameter, from the new moving averages."""
    expect_shape(param.shape, m=new.m)
    # The decay is taken off apart, so that the step, which may nearly cancel param, is rounded once less.
    decayed = param if decay is None else param - lr * decay * param
    divisor = (sqrt(new.v) if new.root is None else new.root) + eps
    return decayed - without_overflow(lambda m: lr * (m / divisor), new.m, headroom=2**14)
