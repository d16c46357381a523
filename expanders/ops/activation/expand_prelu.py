from expanders.ir import shapes
from expanders.ops import ChannelsLast, Tensor, expander, where
from expanders.ops.channels import Channels
from expanders.ops.stable import weighted


@expander("PReLU")
def expand_prelu(x: Tensor, weight: Tensor, *, channels_last: ChannelsLast = False) -> Tensor:
    """x where x > 0, else weight x; there is one weight, or one for each channel."""
    if shapes.is_scalar(weight.shape[: weight.rank]):
        slope = weight.reshape(())
    else:
        channels = Channels(x, channels_last)
        channels.expect_vectors(weight=weight)
        slope = channels.spread(weight)
    return where(x > 0, x, weighted(slope, x))
