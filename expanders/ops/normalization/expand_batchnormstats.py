from expanders.ops import ChannelsLast, NonNegative, Tensor, expander, rsqrt
from expanders.ops.channels import Channels
from expanders.ops.moments import moments


@expander("BatchNormStats", returns="mean, invstd")
def expand_batchnormstats(
    x: Tensor, *, eps: NonNegative = 1e-5, channels_last: ChannelsLast = False
) -> tuple[Tensor, Tensor]:
    """Per channel: the mean, and 1/sqrt(biased variance + eps)."""
    channels = Channels(x, channels_last)
    mean, _, variance = moments(x, channels.other_axes)
    return channels.vector(mean), rsqrt(channels.vector(variance) + eps)
