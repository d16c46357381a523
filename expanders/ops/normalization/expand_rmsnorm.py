from expanders.ops import NonNegative, Tensor, expander, expect_shape, rsqrt


@expander("RmsNorm", returns="y, rstd: float32")
def expand_rmsnorm(x: Tensor, gamma: Tensor, *, epsilon: NonNegative = 1e-6) -> tuple[Tensor, Tensor]:
    """x rstd gamma, where rstd = 1/sqrt(mean(x^2) + epsilon) over the last axis."""
    expect_shape(x.shape[-1:], gamma=gamma)
    rstd = rsqrt((x * x).mean(-1) + epsilon)
    return x * rstd * gamma, rstd
