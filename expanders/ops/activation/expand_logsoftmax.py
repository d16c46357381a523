from expanders.ops import Axes, Tensor, expander, log_softmax


@expander("LogSoftmax")
def expand_logsoftmax(x: Tensor, *, axis: Axes = -1) -> Tensor:
    """ln Softmax(x)."""
    return log_softmax(x, axis)
