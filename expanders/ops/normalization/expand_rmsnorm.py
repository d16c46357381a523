from expanders.ops import NonNegative, Tensor, expander, rsqrt
from expanders.ops.normalization.layers import axes_of


@expander("RmsNorm", returns="y, rstd: float32")
def expand_rmsnorm(x: Tensor, gamma: Tensor, *, epsilon: NonNegative = 1e-6) -> tuple[Tensor, Tensor]:
    """x rstd gamma, where rstd = 1/sqrt(mean(x^2) + epsilon) over as many last axes as gamma has."""
    rstd = rsqrt((x * x).mean(axes_of(gamma, x)) + epsilon)
    return x * rstd * gamma, rstd
