from expanders.ir import shapes, sizes
from expanders.ops import ChannelsLast, Tensor, expander, expect_broadcastable, where
from expanders.ops.channels import Channels
from expanders.ops.stable import weighted


@expander("PReLU")
def expand_prelu(x: Tensor, weight: Tensor, *, channels_last: ChannelsLast = False) -> Tensor:
    """x where x > 0, else weight x; there is one weight, or one for each channel."""
    if shapes.is_scalar(weight.shape[: weight.rank]):
        slope = weight.reshape(())
    else:
        channels = Channels(x, channels_last)
        if weight.rank == 1 and sizes.may_be_one(weight.shape[0]):
            expect_broadcastable((channels.size,), weight=weight)
        else:
            channels.expect_vectors(weight=weight)
        slope = channels.spread(weight, weight.shape[0])
    return where(x > 0, x, weighted(slope, x))
