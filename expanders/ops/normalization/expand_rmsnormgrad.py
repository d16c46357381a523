from expanders.ir.tensor import without_overflow
from expanders.ops import ANY, Tensor, assumes, expander, expect_shape
from expanders.ops.expectations import last_axis
from expanders.ops.moments import projected
from expanders.ops.normalization.layers import axes_of, statistic_shape
from expanders.ops.stable import HEADROOM


@expander("RmsNormGrad", returns="dx, dgamma: float32")
@assumes(axis=last_axis, dim=last_axis, epsilon=ANY, eps=ANY)
def expand_rmsnormgrad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of RmsNorm."""
    axes = axes_of(gamma, dy)
    expect_shape(dy.shape, x=x)
    expect_shape(statistic_shape(dy, axes), rstd=rstd)
    normal = x * rstd
    dx = without_overflow(
        lambda dy: projected(dy * gamma, normal, axes, centre=False) * rstd, dy, headroom=HEADROOM
    )
    return dx, (dy * normal).sum(range(axes.start), keep_dims=False)
