import math

from expanders.ir import shapes
from expanders.ops import (
    ChannelsLast,
    Fraction,
    NonNegative,
    Numeric,
    Tensor,
    concat,
    expander,
    expect_shape,
    maximum,
    minimum,
    rsqrt,
    sqrt,
    where,
)
from expanders.ops.channels import Channels
from expanders.ops.normalization.batches import update_running
from expanders.ops.scaling import scaled_length, squares_fit
from expanders.ops.stable import as_float, is_half, largest


def _pooled_in_half(mean: Tensor, invstd: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, sqrt(biased variance + eps), and the factor that makes a variance unbiased."""
    each, replicas = as_float(counts).mean(keep_dims=False), counts.count()
    share = counts.floating() / each / replicas
    rough = (mean * share).sum(0, keep_dims=False)
    rest = ((mean - rough) * share).sum(0, keep_dims=False)
    parts = concat([where(share > 0, 1 / invstd, 0) * sqrt(share), (mean - rough - rest) * sqrt(share)])
    length, scale = scaled_length(parts, 0)
    total = minimum(each * replicas, 2**12)
    return rough + rest, (length / scale).reshape(rough.shape), total / maximum(total - 1, 1)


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
    if is_half(mean):
        pooled_mean, deviation, correction = _pooled_in_half(mean, invstd, counts.reshape((replicas, 1)))
        root = math.sqrt(eps)
        update_running(running_mean, [pooled_mean], momentum)
        update_running(running_variance, [deviation - root, correction, deviation + root], momentum)
        return pooled_mean, 1 / deviation
    counts = counts.floating().reshape((replicas, 1))
    total = counts.sum(keep_dims=False)
    # The second pass makes equal means pool exactly. A pivot could be that of a replica without elements.
    rough = (mean * (counts / total)).sum(0, keep_dims=False)
    pooled_mean = rough + ((mean - rough) * counts).sum(0, keep_dims=False) / total
    offset = mean - pooled_mean
    # A replica without elements reports an invstd of 0.
    variance = where(counts > 0, 1 / (invstd * invstd) - eps, 0)
    squares = ((variance + offset * offset) * counts).sum(0, keep_dims=False)
    if not squares_fit(x):
        # Infinity would give an invstd of 0.
        squares = squares / where(squares > largest(squares), squares, 1)
    update_running(running_mean, [pooled_mean], momentum)
    update_running(running_variance, [squares / maximum(total - 1, 1)], momentum)
    return pooled_mean, rsqrt(squares / total + eps)
