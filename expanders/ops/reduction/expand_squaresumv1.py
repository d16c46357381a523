from expanders.ops import Axes, Numeric, OutputDType, Tensor, expander
from expanders.ops.summing import summable


@expander("SquareSumV1")
def expand_squaresumv1(x: Numeric, *, axis: Axes = None, stated: OutputDType = None) -> Tensor:
    """The sum of x^2 over axis, which is dropped. Integers give int64."""
    x = summable(x, stated)
    return (x * x).sum(axis, keep_dims=False)
