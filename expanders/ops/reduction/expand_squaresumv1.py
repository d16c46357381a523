from expanders.ops import Axes, Numeric, OutputDType, Tensor, expander
from expanders.ops.scaling import sum_of_squares
from expanders.ops.summing import summable


@expander("SquareSumV1")
def expand_squaresumv1(x: Numeric, *, axis: Axes = None, stated: OutputDType = None) -> Tensor:
    """The sum of x^2 over axis, which is dropped. Integers give int64."""
    return sum_of_squares(summable(x, stated), axis)
