from expanders.expansion.cell import listed
from expanders.ops import Axis, NonNegative, Tensor, assumes, expander, expect_shape, with_derivative
from expanders.ops.moments import Statistics
from expanders.ops.normalization.layers import axes_from, norm_axis, normalized_shape


@expander("LayerNorm", returns="y, mean: gamma, variance: gamma")
@assumes(axis=norm_axis, normalized_shape=normalized_shape, elementwise_affine=True, bias=True)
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
    statistics = Statistics(x, axes, epsilon)
    y, mean, variance = statistics.normal * gamma + beta, statistics.mean, statistics.variance
    if gradient := listed("LayerNormGrad"):
        attrs = {
            "begin_norm_axis": begin_norm_axis,
            "begin_params_axis": begin_params_axis,
            "epsilon": epsilon,
        }
        with_derivative(
            (x, gamma, beta),
            y,
            lambda x, gamma, beta, y, dy: gradient(x, dy, variance, mean, gamma, **attrs),
            elementwise=False,
        )
    return y, mean, variance
