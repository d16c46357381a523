from expanders.ops import ANY, ChannelsLast, Tensor, assumes, expander
from expanders.ops.channels import Channels
from expanders.ops.normalization.batches import normalise


@expander("BatchNormElemt")
@assumes(eps=ANY, epsilon=ANY)
def expand_batchnormelemt(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    invstd: Tensor,
    *,
    channels_last: ChannelsLast = False,
) -> Tensor:
    """(x - mean) invstd weight + bias, per channel."""
    channels = Channels(x, channels_last)
    channels.expect_vectors(weight=weight, bias=bias, mean=mean, invstd=invstd)
    return normalise(x, channels, mean, [weight, invstd], bias)
