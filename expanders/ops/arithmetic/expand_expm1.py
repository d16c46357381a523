from expanders.ops import Tensor, expander, expm1


@expander("Expm1")
def expand_expm1(x: Tensor) -> Tensor:
    """e^x - 1."""
    return expm1(x)
