"""What the BatchNorm ops share."""

from collections.abc import Iterable
from math import prod

from expanders.ir import dtypes
from expanders.ir.tensor import without_overflow
from expanders.ops import Declined, Tensor
from expanders.ops.channels import Channels


def normalise(x: Tensor, channels: Channels, mean: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    def affine(x: Tensor, mean: Tensor, bias: Tensor) -> Tensor:
        return (x - channels.spread(mean)) * channels.spread(gain) + channels.spread(bias)

    return without_overflow(affine, x, mean, bias, headroom=2)


def update_running(
    running: Tensor, batch: Iterable[Tensor], momentum: float, correction: float = 1
) -> Tensor:
    """The batch's statistic is given as its factors."""
    return running.assign((1 - momentum) * running + prod(batch, start=momentum * correction))


def mean_count(counts: Tensor) -> Tensor:
    """In float16, where the replicas' total may not fit."""
    if counts.dtype in dtypes.INTEGERS and dtypes.FINITE_RANGE[counts.dtype][1] > 2**15:
        raise Declined(f"float16 cannot hold every count of {counts.dtype}", (counts, "data_type"))
    return counts.floating().mean(keep_dims=False)
