from typing import Annotated, Optional

from expanders.ir import shapes
from expanders.ops import (
    Alias,
    ChannelsLast,
    NonNegative,
    Positive,
    Tensor,
    assumes,
    expander,
    expect_multiple,
)
from expanders.ops.channels import Channels
from expanders.ops.moments import Statistics


@expander("GroupNorm")
@assumes(affine=lambda inputs, attrs: len(inputs) > 1)
def expand_groupnorm(
    x: Tensor,
    weight: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
    *,
    num_groups: Annotated[Positive, Alias("groups", "group")],
    eps: NonNegative = 1e-5,
    channels_last: ChannelsLast = False,
) -> Tensor:
    """Standardises each sample over each of num_groups runs of channels and all its other axes; then weight
    and bias apply per channel.
    """
    channels, axis = Channels(x, channels_last), x.rank - 1 if channels_last else 1
    expect_multiple(x, axis, num_groups, f"the channels of x must be a multiple of num_groups ({num_groups})")
    groups = x.reshape(shapes.with_size(x.shape, axis, (num_groups, channels.size // num_groups)))
    axes = [each for each in range(1, groups.rank) if each != axis]
    y = Statistics(groups, axes, eps).normal.reshape(x.shape)
    if weight is not None:
        channels.expect_vectors(weight=weight)
        y = y * channels.spread(weight)
    if bias is not None:
        channels.expect_vectors(bias=bias)
        y = y + channels.spread(bias)
    return y
