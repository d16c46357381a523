from typing import Annotated

from expanders.ops import Alias, Tensor, expander, where


@expander("LeakyReLUExt")
def expand_leakyreluext(
    x: Tensor, *, negative_slope: Annotated[float, Alias("alpha", "slope")] = 0.01
) -> Tensor:
    """x where x >= 0, else negative_slope x."""
    # 0 x would be NaN at -inf.
    return where(x >= 0, x, negative_slope * x) if negative_slope else where(x < 0, 0, x)
