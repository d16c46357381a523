from expanders.ops import Tensor, expander


@expander("TanhGrad", returns="dx")
def expand_tanhgrad(y: Tensor, dy: Tensor) -> Tensor:
    """dy (1 - y^2)."""
    return (1 - y * y) * dy
