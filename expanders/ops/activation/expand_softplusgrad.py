from expanders.ops import Tensor, expander, sigmoid


@expander("SoftplusGrad", returns="dx")
def expand_softplusgrad(dy: Tensor, x: Tensor) -> Tensor:
    """dy sigmoid(x)."""
    return dy * sigmoid(x)
