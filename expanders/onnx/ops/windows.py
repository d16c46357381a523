"""What convolutions, pools and transforms share: where windows lie, and how to line them up."""

from collections.abc import Sequence
from math import prod
from typing import Literal, Optional

from expanders import primitives as p
from expanders.ir import shapes, sizes
from expanders.onnx.steps import part, shaped
from expanders.ops import Declined, Tensor, concat, full, iota
from expanders.ops.linalg.pooling import Windows
from expanders.primitives.slicing import pad_axis

AutoPad = Literal["NOTSET", "", "SAME_UPPER", "SAME_LOWER", "VALID"]

# A window of more taps than this is gathered, and not cut out tap by tap.
_MOST_SLICES = 8


def per_axis(name: str, values: Optional[Sequence[int]], count: int, default: int) -> tuple[int, ...]:
    if values and len(values) != count:
        raise Declined(f"{name} must have {count} numbers, got {list(values)}")
    return tuple(values or [default] * count)


def as_images(x: Tensor, axes: int) -> Tensor:
    """x as a batch, channels and this many more axes."""
    return shaped(x, *[None] * (axes + 2))


def span_of(taps: int, gap: int) -> int:
    return (taps - 1) * gap + 1


def halves(total: int, is_upper: bool) -> tuple[int, int]:
    return (total // 2, total - total // 2) if is_upper else (total - total // 2, total // 2)


def sliding(
    image: Sequence[int],
    kernel: Sequence[int],
    auto_pad: str = "NOTSET",
    pads: Optional[Sequence[int]] = None,
    strides: Optional[Sequence[int]] = None,
    dilations: Optional[Sequence[int]] = None,
) -> list[Windows]:
    """The windows on each axis of an image, which follow the batch and the channels."""
    count = len(kernel)
    pads = per_axis("pads", pads, 2 * count, 0)
    if any(pads) and auto_pad not in ("NOTSET", ""):
        raise Declined(f"pads cannot be given with auto_pad={auto_pad}")
    steps, gaps = per_axis("strides", strides, count, 1), per_axis("dilations", dilations, count, 1)
    found = []
    for at, (size, taps, step, gap) in enumerate(zip(image, kernel, steps, gaps)):
        span, head, tail = span_of(taps, gap), pads[at], pads[at + count]
        if auto_pad.startswith("SAME"):
            number = (size + step - 1) // step
            total = sizes.maximum((number - 1) * step + span - size, 0)
            head, tail = halves(total, auto_pad == "SAME_UPPER")
        else:
            number = (size + head + tail - span) // step + 1
        found.append(Windows(at + 2, size, taps, step, number, head, tail, gap))
    return found


def from_the_first_window(
    x: Tensor, windows: Sequence[Windows], auto_pad: str, slack: int = 0
) -> tuple[Tensor, list[Windows]]:
    """Where strides leave more over than the windows need, automatic padding is negative and crops x.

    It is split as in onnxruntime, whose Conv first takes one element off what is left over: the `slack`.
    """
    found = []
    for each in windows:
        span = span_of(each.taps, each.gap)
        if auto_pad.startswith("SAME") and sizes.surely_less(span + 1 + slack, each.step):
            spare = each.size - (each.number - 1) * each.step - span - slack - (auto_pad == "SAME_LOWER")
            x = part(x, each.axis, sizes.maximum(spare, 0) // 2, each.size)
        found.append(each._replace(size=x.shape[each.axis]))
    return x, found


def expect_to_fit(windows: Sequence[Windows]) -> None:
    if any(sizes.surely_less(each.number, 1) for each in windows):
        spans, image = [span_of(w.taps, w.gap) for w in windows], [w.size for w in windows]
        raise Declined(f"a window of {spans} does not fit an image of {image} with its padding")


def padded(x: Tensor, windows: Sequence[Windows], value: float = 0) -> Tensor:
    heads, tails = [0] * x.rank, [0] * x.rank
    for each in windows:
        heads[each.axis], tails[each.axis] = each.padding, each.tail
    return x.pad(heads, tails, value)


def frames(x: Tensor, windows: Windows) -> Tensor:
    """The windows' axis of x, which has its padding, as two: the windows, and the taps of each."""
    axis, number, taps = windows.axis, windows.number, windows.taps
    if sizes.same(windows.step, taps) and windows.gap == 1:
        return part(x, axis, 0, number * taps).reshape(shapes.with_size(x.shape, axis, (number, taps)))
    return p.Gather(x, iota(number)[:, None] * windows.step + iota(taps) * windows.gap, axis=axis)


def taps_as_channels(x: Tensor, windows: Windows) -> Tensor:
    """x, which has its padding, with an element for each window and with its channels once for each tap."""
    if windows.taps == 1 or windows.step != windows.taps <= _MOST_SLICES:
        return concat([windows.tap(x, at) for at in range(windows.taps)], 1)
    moved = moved_axis(frames(x, windows), windows.axis + 1, 1)
    return moved.reshape((x.shape[0], windows.taps * x.shape[1], *moved.shape[3:]))


def moved_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(x.axis(destination), order.pop(source))
    return x.transpose(order)


def reversed_on(x: Tensor, *axes: int) -> Tensor:
    turned = [at in axes and not sizes.same(size, 1) for at, size in enumerate(x.shape)]
    return x[tuple(slice(None, None, -1 if each else 1) for each in turned)]


def in_phases(x: Tensor, axis: int, step: int, gap: int) -> Tensor:
    """An axis of taps that are `gap` apart as two: whole steps, and the places within one. The rest is 0."""
    taps = x.shape[axis]
    if gap > 1:
        column = x.reshape(shapes.with_size(x.shape, axis, (taps, 1)))
        x = pad_axis(column, axis + 1, 0, gap - 1).reshape(shapes.with_size(x.shape, axis, [taps * gap]))
    steps = (span_of(taps, gap) + step - 1) // step
    return fitted(x, axis, 0, steps * step).reshape(shapes.with_size(x.shape, axis, (steps, step)))


def fitted(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """This many elements from `start` on. Those that lie outside x, at either end, are 0."""
    size = x.shape[axis]
    head, tail = sizes.maximum(-start, 0), sizes.maximum(start + length - size, 0)
    return part(pad_axis(x, axis, head, tail), axis, start + head, start + head + length)


def merged(x: Tensor, *counts: int) -> Tensor:
    """x with its axes joined in runs of these lengths, and the others as they are."""
    rest, shape = list(x.shape), []
    for count in counts:
        shape.append(prod(rest[:count]))
        del rest[:count]
    return x.reshape((*shape, *rest))


def placeholder(x: Tensor, channels: int, image: Sequence[int]) -> Tensor:
    """For a type rule: a result with x's batch."""
    return full((x.shape[0], channels, *image), 0, x.dtype)
