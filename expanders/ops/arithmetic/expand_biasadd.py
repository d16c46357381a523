from expanders.ops import ChannelsLast, Numeric, Tensor, expander
from expanders.ops.channels import Channels


@expander("BiasAdd")
def expand_biasadd(x: Numeric, bias: Numeric, *, channels_last: ChannelsLast = False) -> Tensor:
    """Adds bias along the channel axis."""
    channels = Channels(x, channels_last)
    channels.expect_vectors(bias=bias)
    return x + channels.spread(bias)
