from expanders.ops import ChannelsLast, Numeric, OutputDType, Tensor, expander
from expanders.ops.channels import Channels
from expanders.ops.summing import summable


@expander("BiasAddGrad", returns="dbias")
def expand_biasaddgrad(
    dy: Numeric, *, channels_last: ChannelsLast = False, stated: OutputDType = None
) -> Tensor:
    """Sums over every axis but the channel axis. Integers give int64."""
    return Channels(dy, channels_last).sum(summable(dy, stated))
