from expanders.ops import ChannelsLast, Numeric, Tensor, expander, expect_shape
from expanders.ops.channels import Channels
from expanders.ops.scaling import squares_fit
from expanders.ops.stable import as_float, is_half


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
    spread = channels.spread
    if is_half(x):
        # The replicas' total may not fit.
        each, replicas = as_float(count).mean(keep_dims=False), count.count()
        along_x = (x - spread(mean)) * spread(invstd) * spread(sum_dy_xmu / each * invstd / replicas)
        return (dy - spread(sum_dy / each / replicas) - along_x) * spread(weight * invstd)
    total = count.floating().sum(keep_dims=False)
    centred = x - spread(mean)
    # For a huge x, invstd squared underflows.
    slope = invstd * invstd * sum_dy_xmu / total if squares_fit(x) else sum_dy_xmu / total * invstd * invstd
    along_x = centred * spread(slope)
    return (dy - spread(sum_dy / total) - along_x) * spread(weight * invstd)
