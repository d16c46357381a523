"""What LayerNorm and its gradient share."""

from expanders.ir.shapes import Shape
from expanders.ops import Tensor


def axes_from(x: Tensor, first: int) -> range:
    return range(x.axis(first), x.rank)


def statistic_shape(x: Tensor, axes: range) -> Shape:
    """The shape of a statistic over the trailing axes, which are kept as size 1."""
    return x.shape[: axes.start] + (1,) * len(axes)
