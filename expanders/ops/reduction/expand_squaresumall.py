from expanders.ops import Tensor, expander
from expanders.ops.scaling import sum_of_squares


@expander("SquareSumAll", returns="a, b")
def expand_squaresumall(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of x^2, and the sum of y^2."""
    return sum_of_squares(x, None), sum_of_squares(y, None)
