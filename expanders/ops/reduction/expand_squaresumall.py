from expanders.ops import Tensor, expander


@expander("SquareSumAll", returns="a, b")
def expand_squaresumall(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of x^2, and the sum of y^2."""
    return (x * x).sum(keep_dims=False), (y * y).sum(keep_dims=False)
