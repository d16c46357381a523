from expanders.ops import Tensor, erfc, expander


@expander("Erfc")
def expand_erfc(x: Tensor) -> Tensor:
    """1 - Erf(x)."""
    return erfc(x)
