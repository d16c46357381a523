from expanders.ops import Numeric, Tensor, expander


@expander("Square")
def expand_square(x: Numeric) -> Tensor:
    """x^2."""
    return x * x
