from expanders.ops import Tensor, erf, expander


@expander("Erf")
def expand_erf(x: Tensor) -> Tensor:
    """The error function."""
    return erf(x)
