from typing import Annotated, Optional

from expanders.ir import shapes
from expanders.ops import (
    ANY,
    Alias,
    ChannelsLast,
    Numeric,
    Sizes,
    Steps,
    Tensor,
    assumes,
    concat,
    expander,
)
from expanders.ops.linalg.pooling import Windows, both_ends, pad_modes, windows_of, winner
from expanders.primitives.slicing import along


def _padded_with_edges(x: Tensor, windows: Windows) -> Tensor:
    """A window that holds padding holds the edge too. So copies of it never win, even against -inf."""
    axis = windows.axis

    def copies(edge: slice, count: int) -> "list[Tensor]":
        shape = shapes.with_size(x.shape, axis, [count])
        return [along(x, axis, edge).broadcast_to(shape)] if count else []

    return concat([*copies(slice(1), windows.padding), x, *copies(slice(-1, None), windows.tail)], axis=axis)


@expander("MaxPool2D")
@assumes(pad_mode=pad_modes, pads=both_ends, count_include_pad=ANY)
def expand_maxpool2d(
    x: Numeric,
    *,
    kernel_size: Steps,
    stride: Annotated[Optional[Steps], Alias("strides")] = None,
    padding: Annotated[Sizes, Alias("pad")] = (0, 0),
    ceil_mode: bool = False,
    channels_last: ChannelsLast = False,
) -> Tensor:
    """The largest in each window; padding never wins, and a tie sends the gradient to the first.

    Attrs are [height, width], and a null stride is kernel_size.
    """
    for windows in windows_of(x, kernel_size, stride, padding, ceil_mode, channels_last):
        x = windows.reduce(_padded_with_edges(x, windows), winner)
    return x
