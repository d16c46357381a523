from typing import Annotated, Optional

from expanders.ir.tensor import without_overflow
from expanders.ops import Alias, ChannelsLast, Sizes, Steps, Tensor, assumes, expander
from expanders.ops.linalg.pooling import both_ends, pad_modes, windows_of
from expanders.ops.stable import is_half


@expander("AvgPool2D")
@assumes(pad_mode=pad_modes, pads=both_ends, divisor_override=0)
def expand_avgpool2d(
    x: Tensor,
    *,
    kernel_size: Steps,
    stride: Annotated[Optional[Steps], Alias("strides")] = None,
    padding: Annotated[Sizes, Alias("pad")] = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channels_last: ChannelsLast = False,
) -> Tensor:
    """The mean of each window. Attrs are [height, width], and a null stride is kernel_size."""
    columns, rows = windows_of(x, kernel_size, stride, padding, ceil_mode, channels_last)
    down, across = (each.padding if count_include_pad else 0 for each in (rows, columns))
    counts = rows.counts(down, down, x) * columns.counts(across, across, x)
    area = int(rows.taps * columns.taps) if is_half(x) else 1
    return without_overflow(lambda x: rows.sums(columns.sums(x)) / counts, x, headroom=area)
