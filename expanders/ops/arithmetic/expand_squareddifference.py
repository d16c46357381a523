from expanders.ops import Numeric, Tensor, expander


@expander("SquaredDifference", returns="z")
def expand_squareddifference(x: Numeric, y: Numeric) -> Tensor:
    """(x - y)^2."""
    return (x - y) ** 2
