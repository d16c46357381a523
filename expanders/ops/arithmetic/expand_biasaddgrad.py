from expanders.ops import ChannelsLast, Numeric, Tensor, expander
from expanders.ops.channels import Channels


@expander("BiasAddGrad", returns="dbias")
def expand_biasaddgrad(dy: Numeric, *, channels_last: ChannelsLast = False) -> Tensor:
    """Sums over every axis but the channel axis."""
    return Channels(dy, channels_last).sum(dy)
