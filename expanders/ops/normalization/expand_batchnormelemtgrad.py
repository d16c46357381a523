from expanders.ops import ChannelsLast, Numeric, Tensor, expander, expect_shape
from expanders.ops.channels import Channels


@expander("BatchNormElemtGrad", returns="dx")
def expand_batchnormelemtgrad(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Numeric,
    *,
    channels_last: ChannelsLast = False,
) -> Tensor:
    """weight invstd (dy - sum_dy/n - (x - mean) invstd^2 sum_dy_xmu/n) per channel, with n = sum(count)."""
    channels = Channels(dy, channels_last)
    expect_shape(dy.shape, x=x)
    channels.expect_vectors(mean=mean, invstd=invstd, weight=weight, sum_dy=sum_dy, sum_dy_xmu=sum_dy_xmu)
    total, spread = count.floating().sum(keep_dims=False), channels.spread
    along_x = (x - spread(mean)) * spread(invstd * invstd * sum_dy_xmu / total)
    return (dy - spread(sum_dy / total) - along_x) * spread(weight * invstd)
