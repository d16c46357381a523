import math

from expanders.ir.shapes import UNKNOWN
from expanders.ops import (
    ChannelsLast,
    Declined,
    InvalidRequest,
    Sizes,
    Steps,
    Tensor,
    expander,
    expect_shape,
    primitives,
)


def _expect_four(**counts: int) -> None:
    for name, count in counts.items():
        if count != 4:
            raise InvalidRequest(f"{name} must have 4 dimensions, got {count}", name)


def _pointwise(x: Tensor, weight: Tensor) -> Tensor:
    filters, _, _, channels = weight.shape
    pixels = x.reshape((UNKNOWN if UNKNOWN in x.shape[:3] else x.count((0, 1, 2)), channels))
    product = primitives.MatMul(
        pixels, weight.reshape((filters, channels)), transpose_b=True, dst_type=x.dtype
    )
    return product.reshape((*x.shape[:3], filters))


@expander("Conv2D")
def expand_conv2d(
    x: Tensor,
    weight: Tensor,
    *,
    pad_list: Sizes = (0, 0, 0, 0),
    stride: Steps = (1, 1, 1, 1),
    dilation: Steps = (1, 1, 1, 1),
    group: int = 1,
    groups: int = 1,
    pad_mode: str = "pad",
    channels_last: ChannelsLast = False,
) -> Tensor:
    """NHWC by OHWI, in one group and without dilation. pad_list is top, bottom, left, right.

    A 1x1 kernel at stride 1 becomes MatMul. Any other becomes Conv2D, and must be float16.
    """
    _expect_four(x=x.rank, weight=weight.rank, pad_list=len(pad_list), stride=len(stride))
    for unsupported, what, subject in (
        (not channels_last, "a format other than NHWC", (x, "format")),
        (group != 1 or groups != 1, "more than one group", "group" if group != 1 else "groups"),
        (set(dilation) - {1}, f"dilation {list(dilation)}", "dilation"),
        (stride[:2] != (1, 1), f"stride {list(stride)}, whose first two must be 1,", "stride"),
        (UNKNOWN in weight.shape, "a weight of unknown (-1) size", (weight, "shape")),
    ):
        if unsupported:
            raise Declined(f"a convolution with {what} is not expanded", subject)
    expect_shape((*weight.shape[:3], x.shape[3]), weight=weight)
    top, bottom, left, right = pad_list
    padding = {"head": (0, top, left, 0), "tail": (0, bottom, right, 0)}
    if weight.shape[1:3] == (1, 1) and stride == (1, 1, 1, 1):
        return _pointwise(primitives.PadAkg(x, **padding), weight)
    for tensor in (x, weight):
        if "float16" not in (tensor.dtype, tensor.source.dtype):
            raise Declined(f"AKG convolves only float16, got {tensor.source.dtype}", (tensor, "data_type"))
    padded = primitives.PadAkg(x.astype("float16"), **padding)
    y = primitives.Conv2D(padded, weight.astype("float16"), stride=stride, dst_type=x.dtype)
    same = tuple(
        size if size == UNKNOWN else math.ceil(size / step) for size, step in zip(x.shape[1:3], stride[2:])
    )
    if pad_mode.lower() == "same" and y.shape[1:3] != same:
        raise Declined(f"pad_mode same needs its padding in pad_list, got {list(pad_list)}", "pad_list")
    return y
