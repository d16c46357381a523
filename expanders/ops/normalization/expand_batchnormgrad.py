from expanders.ir.tensor import without_overflow
from expanders.ops import (
    ANY,
    AnyTensor,
    ChannelsLast,
    NonNegative,
    OnCpu,
    Tensor,
    assumes,
    expander,
    expect_shape,
)
from expanders.ops.channels import Channels
from expanders.ops.moments import Deviation, projected
from expanders.ops.stable import HEADROOM, is_half


@expander("BatchNormGrad", returns="dx, dscale: scale, dbias: scale")
@assumes(momentum=ANY)
def expand_batchnormgrad(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    saved: Tensor,
    reserve: AnyTensor,
    *,
    is_training: bool = False,
    epsilon: NonNegative = 1e-5,
    channels_last: ChannelsLast = False,
    on_cpu: OnCpu = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of BatchNorm. saved is BatchNorm's in training, else the variance; reserve is unused."""
    channels = Channels(dy, channels_last)
    expect_shape(dy.shape, x=x)
    channels.expect_vectors(scale=scale, mean=mean, saved=saved)
    invstd = (
        saved if is_training and not on_cpu else Deviation(saved, epsilon, x if is_training else None).rstd
    )
    normal = (x - channels.spread(mean)) * channels.spread(invstd)
    dscale, dbias = channels.sum(dy * normal), channels.sum(dy)

    def from_means(dy: Tensor) -> Tensor:
        return projected(dy, normal, channels.other_axes) * channels.spread(scale * invstd)

    if is_training and is_half(x):
        # The sums may overflow where dx does not.
        return without_overflow(from_means, dy, headroom=HEADROOM), dscale, dbias
    if is_training:
        count = x.count(channels.other_axes)
        dy = dy - channels.spread(dbias / count) - normal * channels.spread(dscale / count)
    return dy * channels.spread(scale * invstd), dscale, dbias
