"""Convolution over any number of axes, and the two ops that undo its windows."""

from collections.abc import Sequence
from functools import partial
from math import inf, prod
from typing import Any, Callable, NamedTuple, Optional

from expanders.ir import shapes, sizes
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import adapter, type_rule
from expanders.onnx.ops.windows import (
    AutoPad,
    as_images,
    expect_to_fit,
    fitted,
    from_the_first_window,
    halves,
    in_phases,
    merged,
    moved_axis,
    padded,
    per_axis,
    placeholder,
    reversed_on,
    sliding,
    span_of,
    taps_as_channels,
)
from expanders.onnx.steps import ours, part, shaped, standard
from expanders.ops import Declined, Ints, Numeric, Positive, Sizes, Steps, Tensor
from expanders.ops.linalg.pooling import Windows
from expanders.primitives.slicing import pad_axis

# Without a Conv2D, each tap that is left to it takes a product. Up to this many on an axis are.
_FEW_TAPS = 3


def _with_ranks(x: Tensor, weight: Tensor, kernel_shape: Optional[Sequence[int]]) -> tuple[Tensor, Tensor]:
    axes = len(kernel_shape) if kernel_shape else (x if weight.shape == UNKNOWN_RANK else weight).rank - 2
    if axes < 1:
        raise Declined("its inputs must have rank 3 or more")
    weight = as_images(weight, axes)
    return as_images(x, axes), shaped(weight, None, None, *(kernel_shape or weight.shape[2:]))


def _expect_groups(count: int, group: int) -> None:
    if type(count) is int and count % group:
        raise Declined(f"{count} channels do not split into {group} groups")


def _biased(y: Tensor, bias: Optional[Tensor]) -> Tensor:
    return y if bias is None else y + shaped(bias, y.shape[1]).reshape((y.shape[1], *[1] * (y.rank - 2)))


def _convolved(x: Tensor, weight: Tensor, windows: Sequence[Windows], group: int, most_taps: float) -> Tensor:
    """Our Conv2D, once the taps that it is not to have, and those of any further axes, are channels."""
    batch, filters, image = x.shape[0], weight.shape[0], [each.number for each in windows]
    x, left = padded(x, windows), list(windows)
    for at, each in reversed(list(enumerate(windows))):
        if at < len(windows) - 2 or int(each.taps) > most_taps:
            x = taps_as_channels(x.reshape((batch * group, weight.shape[1], *x.shape[2:])), each)
            x = x.reshape((batch, group * x.shape[1], *x.shape[2:]))
            kernel = shapes.with_size(weight.shape, each.axis, [1])[2:]
            weight = moved_axis(weight, each.axis, 1).reshape((filters, each.taps * weight.shape[1], *kernel))
            left[at] = each._replace(step=1, gap=1)
    outer, plane = image[:-2], left[-2:]
    ones = [1] * (2 - len(plane))
    x = moved_axis(x, 1, len(outer) + 1)
    y = ours(
        "Conv2D",
        x.reshape((batch * prod(outer), x.shape[len(outer) + 1], *ones, *x.shape[-len(plane) :])),
        weight.reshape((*weight.shape[:2], *ones, *weight.shape[-len(plane) :])),
        stride=(1, 1, *ones, *[each.step for each in plane]),
        dilation=(1, 1, *ones, *[each.gap for each in plane]),
        groups=group,
    )
    # With automatic padding and a free size, Conv2D has another expression for the same number.
    y = shaped(y, None, None, *ones, *image[-2:])
    return moved_axis(y.reshape((batch, *outer, filters, *image[-2:])), len(outer) + 1, 1)


def _convolution(compute: Callable[[Tensor, Tensor, list[Windows], int], Tensor]) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Optional[Tensor] = None,
        *,
        auto_pad: AutoPad = "NOTSET",
        dilations: Optional[Steps] = None,
        group: Positive = 1,
        kernel_shape: Optional[Steps] = None,
        pads: Optional[Sizes] = None,
        strides: Optional[Steps] = None,
    ) -> Tensor:
        """Conv2D where the target has it, and otherwise a few matrix products."""
        x, weight = _with_ranks(x, weight, kernel_shape)
        _expect_groups(weight.shape[0], group)
        if type(x.shape[1]) is int:
            _expect_groups(x.shape[1], group)
            weight = shaped(weight, None, x.shape[1] // group, *weight.shape[2:])
        x = shaped(x, None, weight.shape[1] * group, *x.shape[2:])
        windows = sliding(x.shape[2:], weight.shape[2:], auto_pad, pads, strides, dilations)
        expect_to_fit(windows)
        x, windows = from_the_first_window(x, windows, auto_pad, slack=1)
        return _biased(compute(x, weight, windows, group), bias)

    return conv


adapter("Conv")(_convolution(partial(_convolved, most_taps=_FEW_TAPS)))
adapter("Conv", needs=("Conv2D",))(
    _convolution(
        lambda x, w, windows, group: _convolved(x, w, windows, group, _FEW_TAPS if group > 1 else inf)
    )
)
type_rule("Conv")(
    _convolution(lambda x, w, windows, group: placeholder(x, w.shape[0], [each.number for each in windows]))
)


class _Spread(NamedTuple):
    """On one axis: of all that the windows cover, the result is `length` elements from `start` on."""

    step: int
    gap: int
    start: int
    length: int


def _transposed(x: Tensor, weight: Tensor, spreads: Sequence[_Spread], group: int) -> Tensor:
    """Each place within a stride has filters of its own in one Conv, whose results are then interleaved.

    So no zeros are put between the input's elements, to be multiplied.
    """
    count, (channels, filters) = len(spreads), weight.shape[:2]
    weight = weight.reshape((group, channels // group, *weight.shape[1:]))
    for at, each in reversed(list(enumerate(spreads))):
        weight = in_phases(weight, at + 3, each.step, each.gap if each.step > 1 else 1)
    taps, phases = range(3, 3 + 2 * count, 2), range(4, 4 + 2 * count, 2)
    weight = merged(reversed_on(weight, *taps).transpose((0, 2, *phases, 1, *taps)), 2 + count)
    gaps = [1 if each.step > 1 else each.gap for each in spreads]
    reach = [int(size - 1) * gap for size, gap in zip(weight.shape[2:], gaps)]
    # Whole steps that would be cut off afterwards are not computed.
    heads: list[int] = []
    tails: list[int] = []
    for each, size, most in zip(spreads, x.shape[2:], reach):
        spare = (size + most) * each.step - each.start - each.length
        for ends, cut in ((heads, each.start), (tails, spare)):
            is_safe = type(cut) is int and 0 <= cut // each.step <= most // 2
            ends.append(most - cut // each.step if is_safe else most)
    y = standard("Conv", x, weight, group=group, pads=(*heads, *tails), dilations=gaps)
    y = y.reshape((y.shape[0], group * filters, *[each.step for each in spreads], *y.shape[2:]))
    order = [axis for at in range(2, 2 + count) for axis in (at + count, at)]
    y = merged(y.transpose((0, 1, *order)), 1, 1, *[2] * count)
    for at, each in enumerate(spreads):
        y = fitted(y, at + 2, each.start - (reach[at] - heads[at]) * each.step, each.length)
    return y


def _transposed_convolution(compute: Callable[[Tensor, Tensor, Any, int], Tensor]) -> Callable[..., Tensor]:
    def conv_transpose(
        x: Tensor,
        weight: Tensor,
        bias: Optional[Tensor] = None,
        *,
        auto_pad: AutoPad = "NOTSET",
        dilations: Optional[Steps] = None,
        group: Positive = 1,
        kernel_shape: Optional[Steps] = None,
        output_padding: Optional[Sizes] = None,
        output_shape: Optional[Sizes] = None,
        pads: Optional[Sizes] = None,
        strides: Optional[Steps] = None,
    ) -> Tensor:
        """One Conv, with a set of filters for each place within a stride."""
        x, weight = _with_ranks(x, weight, kernel_shape)
        channels = (x if type(x.shape[1]) is int else weight.swap_axes(0, 1)).shape[1]
        _expect_groups(channels, group)
        x, weight = shaped(x, None, channels, *x.shape[2:]), shaped(weight, channels, *weight.shape[1:])
        count = x.rank - 2
        more = per_axis("output_padding", output_padding, count, 0)
        if output_shape:
            stated = output_shape[2:] if len(output_shape) == x.rank else output_shape
            output_shape = per_axis("output_shape", stated, count, 0)
        explicit = "NOTSET" if output_shape or not any(pads or ()) else auto_pad
        spreads = []
        for at, each in enumerate(sliding(x.shape[2:], weight.shape[2:], explicit, pads, strides, dilations)):
            whole = (each.size - 1) * each.step + span_of(each.taps, each.gap) + more[at]
            start, length = each.padding, whole - each.padding - each.tail
            if output_shape or auto_pad.startswith("SAME"):
                length = output_shape[at] if output_shape else sizes.minimum(each.size * each.step, whole)
                start = halves(sizes.maximum(whole - length, 0), auto_pad == "SAME_UPPER")[0]
            if sizes.surely_less(length, 1):
                raise Declined(f"its pads leave nothing of an input of shape {list(x.shape)}")
            spreads.append(_Spread(each.step, each.gap, start, length))
        return _biased(compute(x, weight, spreads, group), bias)

    return conv_transpose


adapter("ConvTranspose")(_transposed_convolution(_transposed))
type_rule("ConvTranspose")(
    _transposed_convolution(
        lambda x, w, spreads, group: placeholder(x, w.shape[1] * group, [each.length for each in spreads])
    )
)


@adapter("Col2Im")
def columns_to_image(
    x: Numeric,
    *,
    image_shape: Ints,
    block_shape: Steps,
    dilations: Optional[Steps] = None,
    pads: Optional[Sizes] = None,
    strides: Optional[Steps] = None,
) -> Tensor:
    """Blocks that overlap are shifted and added, an axis at a time."""
    image = per_axis("image_shape", image_shape, len(block_shape), 0)
    windows = sliding(image, block_shape, "NOTSET", pads, strides, dilations)
    expect_to_fit(windows)
    numbers = [each.number for each in windows]
    x = shaped(x, None, None, prod(numbers))
    _expect_groups(x.shape[1], prod(block_shape))
    batch, channels = x.shape[0], x.shape[1] // prod(block_shape)
    y = x.reshape((batch * channels, prod(block_shape), *numbers))
    for each in windows:
        # The axes are now: images, this axis's taps, those of the later axes, and then the image.
        y = y.reshape((y.shape[0], each.taps, y.shape[1] // each.taps, *y.shape[2:]))
        y, axis = in_phases(y, 1, each.step, each.gap), each.axis + 2
        last = int(y.shape[1]) - 1
        first, *others = (pad_axis(part(y, 1, at, at + 1), axis, at, last - at) for at in range(last + 1))
        y = moved_axis(merged(sum(others, first), 2), 1, axis - 1)
        y = fitted(merged(y, *[1] * each.axis, 2), each.axis, each.padding, each.size)
    return y.reshape((batch, channels, *image))
