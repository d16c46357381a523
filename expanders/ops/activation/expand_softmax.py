from expanders.ops import Axes, Tensor, expander, softmax


@expander("Softmax")
def expand_softmax(x: Tensor, *, axis: Axes = -1) -> Tensor:
    """e^x / sum(e^x) over axis."""
    return softmax(x, axis)
