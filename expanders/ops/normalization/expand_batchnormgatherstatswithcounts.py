from expanders.ir import shapes
from expanders.ops import (
    ChannelsLast,
    Fraction,
    NonNegative,
    Numeric,
    Tensor,
    expander,
    expect_shape,
    maximum,
    rsqrt,
    where,
)
from expanders.ops.channels import Channels
from expanders.ops.moments import pivot
from expanders.ops.normalization.batches import update_running


@expander("BatchNormGatherStatsWithCounts", returns="mean: mean, invstd: invstd")
def expand_batchnormgatherstatswithcounts(
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    counts: Numeric,
    *,
    momentum: Fraction = 0.1,
    eps: NonNegative = 1e-5,
    channels_last: ChannelsLast = False,
) -> tuple[Tensor, Tensor]:
    """Pools one row of BatchNormStats per replica, weighted by counts, and updates the running statistics."""
    channels = Channels(x, channels_last)
    replicas = shapes.stored(mean.shape)[0]
    expect_shape((replicas, channels.size), mean=mean, invstd=invstd)
    expect_shape((replicas,), counts=counts)
    channels.expect_vectors(running_mean=running_mean, running_variance=running_variance)
    counts = counts.floating().reshape((replicas, 1))
    total = counts.sum(keep_dims=False)
    origin = channels.vector(pivot(mean.reshape((replicas, channels.size)), (0,)))
    pooled_mean = origin + ((mean - origin) * counts).sum(0, keep_dims=False) / total
    offset = mean - pooled_mean
    # A replica without elements reports an invstd of 0.
    variance = where(counts > 0, 1 / (invstd * invstd) - eps, 0)
    squares = ((variance + offset * offset) * counts).sum(0, keep_dims=False)
    update_running(running_mean, pooled_mean, momentum)
    update_running(running_variance, squares / maximum(total - 1, 1), momentum)
    return pooled_mean, rsqrt(squares / total + eps)
