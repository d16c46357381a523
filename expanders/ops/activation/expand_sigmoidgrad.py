from expanders.ops import Tensor, expander


@expander("SigmoidGrad", returns="dx")
def expand_sigmoidgrad(y: Tensor, dy: Tensor) -> Tensor:
    """dy y (1 - y)."""
    return y * (1 - y) * dy
