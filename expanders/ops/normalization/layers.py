"""What LayerNorm, RmsNorm and their gradients share."""

from expanders.ir.node import Attrs
from expanders.ir.shapes import Shape
from expanders.ops import Tensor, expect_shape
from expanders.wire.attrs import Inputs, OneOf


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


def norm_axis(inputs: Inputs, attrs: Attrs) -> OneOf:
    """What ONNX's axis must be: it says where both the statistics and the parameters begin."""
    return OneOf(*{attrs["begin_norm_axis"]} & {attrs["begin_params_axis"]})


def normalized_shape(inputs: Inputs, attrs: Attrs) -> object:
    """What PyTorch's attr of this name must be."""
    return inputs[0].shape[attrs.get("begin_norm_axis", -1) :]
