from typing import Annotated

from expanders.expansion.annotations import FlatDefault
from expanders.ir.tensor import without_overflow
from expanders.ops import Axis, NonNegative, Tensor, assumes, expander, expect_shape
from expanders.ops.moments import Deviation, projected
from expanders.ops.normalization.layers import axes_from, norm_axis, normalized_shape, statistic_shape
from expanders.ops.stable import HEADROOM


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
    divide = Deviation(variance, epsilon, of=x).divide
    normal = divide(x - mean)
    dx = without_overflow(lambda dy: divide(projected(dy * gamma, normal, axes)), dy, headroom=HEADROOM)
    return dx, (dy * normal).sum(batch_axes, keep_dims=False), dy.sum(batch_axes, keep_dims=False)
