from expanders.ops import Axes, Tensor, expander, expect_shape
from expanders.ops.stable import log_softmax_gradient


@expander("LogSoftmaxGrad", returns="dx")
def expand_logsoftmaxgrad(y: Tensor, dy: Tensor, *, axis: Axes = -1) -> Tensor:
    """dy - e^y sum(dy) over axis; y is LogSoftmax's result."""
    expect_shape(y.shape, dy=dy)
    return log_softmax_gradient(y, dy, axis)
