from expanders.ops import Numeric, Tensor, assumes, expander, where


@expander("ReluGrad", returns="dx")
@assumes(alpha=0, negative_slope=0, threshold=0)
def expand_relugrad(dy: Numeric, y: Numeric) -> Tensor:
    """dy where y > 0, else 0."""
    return where(y > 0, dy, 0)
