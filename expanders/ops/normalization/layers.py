"""What LayerNorm, RmsNorm and their gradients share."""

from expanders.ir.shapes import Shape
from expanders.ops import Tensor, expect_shape


def axes_from(x: Tensor, first: int) -> range:
    """A scalar counts as a row of one element."""
    return range(x.axis(first), max(x.rank, 1))


def axes_of(gamma: Tensor, x: Tensor) -> range:
    """As many of x's last axes as gamma has, and at least one."""
    axes = range(max(x.rank - max(gamma.rank, 1), 0), x.rank)
    expect_shape(x.shape[axes.start :], gamma=gamma)
    return axes


def statistic_shape(x: Tensor, axes: range) -> Shape:
    """The shape of a statistic over the trailing axes, which are kept as size 1."""
    return x.shape[: axes.start] + (1,) * len(axes)
