from expanders.ops import ChannelsLast, NonNegative, Tensor, expander, rsqrt
from expanders.ops.channels import Channels
from expanders.ops.normalization.batches import moments


@expander("BatchNormStats", returns="mean, invstd")
def expand_batchnormstats(
    x: Tensor, *, eps: NonNegative = 1e-5, channels_last: ChannelsLast = False
) -> tuple[Tensor, Tensor]:
    """Per channel: the mean, and 1/sqrt(biased variance + eps)."""
    mean, variance = moments(x, Channels(x, channels_last))
    return mean, rsqrt(variance + eps)
