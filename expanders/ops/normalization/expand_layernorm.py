from expanders.ops import Axis, NonNegative, Tensor, expander, expect_shape, rsqrt
from expanders.ops.moments import moments
from expanders.ops.normalization.layers import axes_from


@expander("LayerNorm", returns="y, mean: gamma, variance: gamma")
def expand_layernorm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: Axis = 1,
    begin_params_axis: Axis = 1,
    epsilon: NonNegative = 1e-7,
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardises over the axes from begin_norm_axis; gamma and beta cover those from begin_params_axis."""
    axes = axes_from(x, begin_norm_axis)
    expect_shape(x.shape[x.axis(begin_params_axis) :], gamma=gamma, beta=beta)
    mean, centred, variance = moments(x, axes)
    return centred * rsqrt(variance + epsilon) * gamma + beta, mean, variance
