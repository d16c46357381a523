from expanders.ops import Tensor, expander, softplus


@expander("LogSigmoid")
def expand_logsigmoid(x: Tensor) -> Tensor:
    """ln sigmoid(x)."""
    return -softplus(-x)
