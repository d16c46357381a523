import operator
from typing import Annotated, Optional, Union

from expanders.ir.tensor import without_overflow
from expanders.ops import Alias, ChannelsLast, Sizes, Steps, Tensor, assumes, expander, iota, maximum, minimum
from expanders.ops.linalg.pooling import Windows, both_ends, pad_modes, windows_of
from expanders.ops.stable import is_half
from expanders.primitives.slicing import pad_axis


def _sums(x: Tensor, windows: Windows) -> Tensor:
    axis = windows.axis
    if windows.number == 1 and windows.taps == windows.size and not windows.padding:
        return x.sum(axis)
    return windows.reduce(pad_axis(x, axis, windows.padding, windows.tail), operator.add)


def _counts(windows: Windows, include_padding: bool, dtype: str) -> Union[Tensor, int]:
    """How many elements of each window count. Those beyond the padding never do."""
    margin = windows.padding if include_padding else 0
    if windows.padding == windows.tail == margin:
        return windows.taps
    starts = iota(windows.number) * windows.step - windows.padding
    counts = minimum(starts + windows.taps, windows.size + margin) - maximum(starts, -margin)
    return counts.astype(dtype).reshape((windows.number, *[1] * (3 - windows.axis)))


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
    counts = _counts(rows, count_include_pad, x.dtype) * _counts(columns, count_include_pad, x.dtype)
    area = int(rows.taps * columns.taps) if is_half(x) else 1
    return without_overflow(lambda x: _sums(_sums(x, columns), rows) / counts, x, headroom=area)
