from expanders.ops import ANY, Tensor, assumes, expander, expect_shape
from expanders.ops.expectations import last_axis
from expanders.ops.normalization.layers import axes_of, statistic_shape


@expander("RmsNormGrad", returns="dx, dgamma: float32")
@assumes(axis=last_axis, dim=last_axis, epsilon=ANY, eps=ANY)
def expand_rmsnormgrad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of RmsNorm."""
    axes = axes_of(gamma, dy)
    expect_shape(dy.shape, x=x)
    expect_shape(statistic_shape(dy, axes), rstd=rstd)
    normal = x * rstd
    dnormal = dy * gamma
    dx = (dnormal - normal * (dnormal * normal).mean(axes)) * rstd
    return dx, (dy * normal).sum(range(axes.start), keep_dims=False)
