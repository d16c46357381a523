from expanders.ops import Tensor, expander, sigmoid


@expander("Sigmoid")
def expand_sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + e^-x)."""
    return sigmoid(x)
