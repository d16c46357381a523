from expanders.ops import NonNegative, Tensor, expander, expect_shape
from expanders.ops.normalization.expand_rmsnorm import expand_rmsnorm


@expander("AddRmsNorm", returns="y, rstd: float32, sum")
def expand_addrmsnorm(
    a: Tensor, b: Tensor, gamma: Tensor, *, epsilon: NonNegative = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """RmsNorm of a + b, and that sum."""
    expect_shape(a.shape, b=b)
    total = a + b
    y, rstd = expand_rmsnorm(total, gamma, epsilon=epsilon)
    return y, rstd, total
