from expanders.ops import NonNegative, Tensor, assumes, expander, expect_shape
from expanders.ops.expectations import last_axis
from expanders.ops.normalization.expand_rmsnorm import expand_rmsnorm
from expanders.ops.normalization.layers import normalized_shape


@expander("AddRmsNorm", returns="y, rstd: float32, sum")
@assumes(axis=last_axis, dim=last_axis, normalized_shape=normalized_shape)
def expand_addrmsnorm(
    a: Tensor, b: Tensor, gamma: Tensor, *, epsilon: NonNegative = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """RmsNorm of a + b, and that sum."""
    expect_shape(a.shape, b=b)
    total = a + b
    y, rstd = expand_rmsnorm(total, gamma, epsilon=epsilon)
    return y, rstd, total
