from expanders.ops import Tensor, expander, log1p


@expander("Log1p")
def expand_log1p(x: Tensor) -> Tensor:
    """ln(1 + x)."""
    return log1p(x)
