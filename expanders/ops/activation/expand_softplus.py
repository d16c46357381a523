from expanders.ops import Tensor, expander, softplus


@expander("Softplus")
def expand_softplus(x: Tensor) -> Tensor:
    """ln(1 + e^x)."""
    return softplus(x)
