from functools import partial
from math import prod
from typing import Annotated

from expanders.ir import sizes
from expanders.ir.node import Attrs
from expanders.ir.shapes import Shape
from expanders.ops import (
    ANY,
    ChannelsLast,
    Declined,
    InvalidRequest,
    OneOf,
    Positive,
    Sizes,
    Steps,
    Tensor,
    assumes,
    choice,
    expander,
    expect_multiple,
    expect_shape,
    primitives,
)
from expanders.ops.linalg.products import product, project
from expanders.primitives.products import sum_of_products, taps
from expanders.wire.attrs import Inputs

PadMode = Annotated[str, choice({"pad": 0, "same": 1, "valid": 2})]

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def _expect_four(**counts: int) -> None:
    for name, count in counts.items():
        if count != 4:
            raise InvalidRequest(f"{name} must have 4 dimensions, got {count}", name)


def _expect_spatial(**steps: Shape) -> None:
    for name, values in steps.items():
        if values[:2] != (1, 1):
            raise Declined(f"the first two numbers of {name} must be 1, got {list(values)}", name)


def _expect_groups(x: Tensor, weight: Tensor, groups: int, channel_axis: int) -> None:
    expect_multiple(x, channel_axis, groups, f"the channels of x must be a multiple of groups ({groups})")
    expect_multiple(weight, 0, groups, f"the filters of weight must be a multiple of groups ({groups})")
    shape = list(weight.shape)
    shape[channel_axis] = x.shape[channel_axis] // groups
    expect_shape(tuple(shape), weight=weight)


def _result_image(x: Tensor, weight: Tensor, stride: Shape, dilation: Shape) -> Shape:
    spans = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[1:3], dilation[2:])]
    if any(map(sizes.surely_less, x.shape[1:3], spans)):
        raise InvalidRequest(
            f"weight must fit the padded input {list(x.shape[1:3])}, got a window of {spans}", "weight"
        )
    return tuple((size - span) // step + 1 for size, span, step in zip(x.shape[1:3], spans, stride[2:]))


def _in_groups(
    x: Tensor, weight: Tensor, groups: int, image: Shape, stride: Shape, dilation: Shape
) -> Tensor:
    """Tap by tap, with the groups as the batch of each product, so that the graph does not grow with them."""
    batch, (filters, *kernel, channels) = x.shape[0], weight.shape
    x = x.reshape((*x.shape[:3], groups, channels)).transpose((3, 0, 1, 2, 4))
    weight = weight.reshape((groups, filters // groups, *kernel, channels))
    patch_shape = (groups, batch * prod(image), channels)
    pairs = (
        (x[:, :, down, across].reshape(patch_shape), weight[:, :, i, j])
        for i, j, down, across in taps(kernel, image, stride[2:], dilation[2:])
    )
    return (
        sum_of_products(pairs, partial(product, transpose_b=True), x.dtype)
        .transpose((1, 0, 2))
        .reshape((batch, *image, filters))
    )


def _padding(inputs: Inputs, attrs: Attrs) -> OneOf:
    """MindSpore sends zeros beside the pad_list that it has worked out."""
    return OneOf(0, attrs["pad_list"])


@expander("Conv2D")
@assumes(
    mode=1,
    kernel_size=ANY,
    kernel_shape=ANY,
    bias=False,
    has_bias=False,
    padding_mode="zeros",
    pad=_padding,
    pads=_padding,
    padding=_padding,
    strides=lambda inputs, attrs: OneOf(attrs["stride"], attrs["stride"][2:]),
    dilations=lambda inputs, attrs: OneOf(attrs["dilation"], attrs["dilation"][2:]),
)
def expand_conv2d(
    x: Tensor,
    weight: Tensor,
    *,
    pad_list: Sizes = (0, 0, 0, 0),
    stride: Steps = (1, 1, 1, 1),
    dilation: Steps = (1, 1, 1, 1),
    groups: Positive = 1,
    group: Positive = 1,
    pad_mode: PadMode = "pad",
    channels_last: ChannelsLast = False,
) -> Tensor:
    """NCHW by OIHW, or NHWC by OHWI. pad_list is top, bottom, left, right, whatever pad_mode says.

    stride and dilation end with height and width, and group is another name for groups.
    """
    dilation = dilation if set(dilation) - {1} else (1, 1, 1, 1)
    _expect_four(
        x=x.rank, weight=weight.rank, pad_list=len(pad_list), stride=len(stride), dilation=len(dilation)
    )
    _expect_spatial(stride=stride, dilation=dilation)
    if len({group, groups} - {1}) > 1:
        raise InvalidRequest(f"group and groups must agree, got {group} and {groups}", "group")
    groups = max(group, groups)
    _expect_groups(x, weight, groups, 3 if channels_last else 1)
    if not channels_last:
        x, weight = x.transpose(_TO_CHANNELS_LAST), weight.transpose(_TO_CHANNELS_LAST)
    top, bottom, left, right = pad_list
    padded = x.pad((0, top, left, 0), (0, bottom, right, 0))
    image = _result_image(padded, weight, stride, dilation)
    if all(map(sizes.is_known, x.shape[1:3])):
        same = [(size + step - 1) // step for size, step in zip(x.shape[1:3], stride[2:])]
        image_is_same = all(map(sizes.agree, image, same))
    else:
        # Only the padding that is right for every size will do.
        spans = [(size - 1) * gap for size, gap in zip(weight.shape[1:3], dilation[2:])]
        image_is_same = [top + bottom, left + right] == spans
    is_pointwise = weight.shape[1:3] == (1, 1) and stride == (1, 1, 1, 1)
    if pad_mode == "same" and not is_pointwise and not image_is_same:
        raise Declined(f"pad_mode same needs its padding in pad_list, got {list(pad_list)}", "pad_list")
    if groups > 1:
        y = _in_groups(padded, weight, groups, image, stride, dilation)
    elif is_pointwise:
        y = project(padded, weight)
    else:
        y = primitives.Conv2D(padded, weight, stride=stride, dilation=dilation, dst_type=x.dtype)
    return y if channels_last else y.transpose(_TO_CHANNELS_FIRST)
