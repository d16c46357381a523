from expanders.ops import ChannelsLast, NonNegative, Tensor, expander
from expanders.ops.channels import Channels
from expanders.ops.moments import Statistics


@expander("BatchNormStats", returns="mean, invstd")
def expand_batchnormstats(
    x: Tensor, *, eps: NonNegative = 1e-5, channels_last: ChannelsLast = False
) -> tuple[Tensor, Tensor]:
    """Per channel: the mean, and 1/sqrt(biased variance + eps)."""
    channels = Channels(x, channels_last)
    statistics = Statistics(x, channels.other_axes, eps)
    return channels.vector(statistics.mean), statistics.rstd((channels.size,))
