from expanders.ops import Tensor, erf, expander


@expander("Erfc")
def expand_erfc(x: Tensor) -> Tensor:
    """1 - Erf(x)."""
    return 1 - erf(x)
