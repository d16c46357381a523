from expanders.ops import ABSENT, ChannelsLast, Fraction, NonNegative, OnCpu, Tensor, assumes, expander
from expanders.ops.channels import Channels
from expanders.ops.moments import Deviation, Statistics
from expanders.ops.normalization.batches import normalise, update_running
from expanders.ops.stable import is_half


@expander("BatchNorm", returns="y, mean': mean, variance': variance, batch_mean: scale, saved: scale")
# In ONNX's training_mode, momentum weighs the old value.
@assumes(
    affine=True,
    track_running_stats=True,
    spatial=1,
    training_mode=lambda inputs, attrs: ABSENT if attrs["is_training"] else 0,
)
def expand_batchnorm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    is_training: bool = False,
    momentum: Fraction = 0.1,
    epsilon: NonNegative = 1e-5,
    channels_last: ChannelsLast = False,
    on_cpu: OnCpu = False,
) -> tuple[Tensor, ...]:
    """Standardises per channel. Training updates mean and variance; in inference only y has a meaning.

    saved is 1/sqrt(batch variance + epsilon), but on cpu the batch variance itself.
    """
    channels = Channels(x, channels_last)
    channels.expect_vectors(scale=scale, bias=bias, mean=mean, variance=variance)
    if not is_training:
        y = normalise(x, channels, mean, [Deviation(variance, epsilon).divide(scale)], bias)
        return y, mean, variance, mean, variance
    batch = Statistics(x, channels.other_axes, epsilon)
    batch_mean, batch_variance = channels.vector(batch.mean), channels.vector(batch.variance)
    invstd = batch.rstd((channels.size,))
    count = x.count(channels.other_axes)
    y = (
        batch.normal * channels.spread(scale)
        if is_half(x)
        else batch.centred * channels.spread(scale * invstd)
    )
    return (
        y + channels.spread(bias),
        update_running(mean, [batch_mean], momentum),
        update_running(
            variance, map(channels.vector, batch.variance_factors), momentum, count / max(count - 1, 1)
        ),
        batch_mean,
        batch_variance if on_cpu else invstd,
    )
