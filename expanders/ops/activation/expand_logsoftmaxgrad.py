from expanders.ops import Axes, Tensor, exp, expander, expect_shape


@expander("LogSoftmaxGrad", returns="dx")
def expand_logsoftmaxgrad(y: Tensor, dy: Tensor, *, axis: Axes = -1) -> Tensor:
    """dy - e^y sum(dy) over axis; y is LogSoftmax's result."""
    expect_shape(y.shape, dy=dy)
    return dy - exp(y) * dy.sum(axis)
