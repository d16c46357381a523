from expanders.ops import Axes, Tensor, expander, expect_broadcastable, expect_shape
from expanders.ops.stable import softmax_gradient


@expander("SoftmaxGradExt", returns="dx")
def expand_softmaxgradext(dy: Tensor, y: Tensor, scale: Tensor, *, axis: Axes = -1) -> Tensor:
    """scale y (dy - sum(dy y)) over axis."""
    expect_shape(dy.shape, y=y)
    expect_broadcastable(dy.shape, scale=scale)
    return softmax_gradient(y, dy, axis) * scale
