from expanders.ops import Axes, Tensor, expander, expect_shape
from expanders.ops.stable import softmax_gradient


@expander("SoftmaxBackward", returns="dx")
def expand_softmaxbackward(dy: Tensor, y: Tensor, *, dim: Axes = -1) -> Tensor:
    """y (dy - sum(dy y)) over dim."""
    expect_shape(dy.shape, y=y)
    return softmax_gradient(y, dy, dim)
