from typing import Annotated

from expanders.expansion.annotations import FlatDefault
from expanders.ops import Axis, NonNegative, Tensor, assumes, expander, expect_shape, rsqrt
from expanders.ops.normalization.layers import axes_from, norm_axis, normalized_shape, statistic_shape


@expander("LayerNormGrad", returns="dx, dgamma: gamma, dbeta: gamma")
@assumes(axis=norm_axis, normalized_shape=normalized_shape)
def expand_layernormgrad(
    x: Tensor,
    dy: Tensor,
    variance: Tensor,
    mean: Tensor,
    gamma: Tensor,
    *,
    begin_norm_axis: Axis = 1,
    begin_params_axis: Axis = 1,
    epsilon: Annotated[NonNegative, FlatDefault(1e-12)] = 1e-11,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of LayerNorm, given x's own statistics. In a flat request epsilon defaults to 1e-12."""
    axes, batch_axes = axes_from(x, begin_norm_axis), range(x.axis(begin_params_axis))
    expect_shape(x.shape, dy=dy)
    expect_shape(statistic_shape(x, axes), variance=variance, mean=mean)
    expect_shape(x.shape[batch_axes.stop :], gamma=gamma)
    rstd = rsqrt(variance + epsilon)
    normal = (x - mean) * rstd
    dnormal = dy * gamma
    dx = (dnormal - dnormal.mean(axes) - normal * (dnormal * normal).mean(axes)) * rstd
    return dx, (dy * normal).sum(batch_axes, keep_dims=False), dy.sum(batch_axes, keep_dims=False)
