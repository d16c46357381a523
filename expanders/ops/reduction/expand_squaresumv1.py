from expanders.ops import Axes, Numeric, Tensor, expander


@expander("SquareSumV1")
def expand_squaresumv1(x: Numeric, *, axis: Axes = None) -> Tensor:
    """The sum of x^2 over axis, which is dropped."""
    return (x * x).sum(axis, keep_dims=False)
