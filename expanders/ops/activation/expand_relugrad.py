from expanders.ops import Numeric, Tensor, expander, where


@expander("ReluGrad", returns="dx")
def expand_relugrad(dy: Numeric, y: Numeric) -> Tensor:
    """dy where y > 0, else 0."""
    return where(y > 0, dy, 0)
