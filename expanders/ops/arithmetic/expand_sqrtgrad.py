from expanders.ops import Tensor, expander


@expander("SqrtGrad", returns="dx")
def expand_sqrtgrad(y: Tensor, dy: Tensor) -> Tensor:
    """dy / (2 y)."""
    return 0.5 * dy / y
