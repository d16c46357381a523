"""Windows that slide over an image, one axis at a time."""

import math
import operator
from typing import Callable, NamedTuple, Optional, Union

from expanders.ir import sizes
from expanders.ir.node import Attrs
from expanders.ops import (
    InvalidRequest,
    Tensor,
    expect_axes,
    iota,
    maximum,
    minimum,
    primitives,
    where,
    with_derivative,
)
from expanders.primitives.slicing import along, pad_axis
from expanders.wire.attrs import Inputs, OneOf

Combine = Callable[[Tensor, Tensor], Tensor]


def _every(x: Tensor, axis: int, start: int, count: int, step: int) -> Tensor:
    return along(x, axis, slice(start, start + (count - 1) * step + 1, step))


class Windows(NamedTuple):
    """A `number` of windows of `taps` elements on one axis, `step` apart. The first starts in the padding."""

    axis: int
    size: int
    taps: int
    step: int
    number: int
    padding: int
    # The padding at the far end, with what a window that is rounded up reaches beyond it.
    tail: int
    # How far apart a window's elements are.
    gap: int = 1

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        return pad_axis(x, self.axis, self.padding, self.tail, value)

    def tap(self, padded: Tensor, at: int) -> Tensor:
        """The element at this place in each window."""
        return _every(padded, self.axis, at * self.gap, self.number, self.step)

    def reduce(self, padded: Tensor, combine: Combine) -> Tensor:
        """Each window's elements combined, the earlier always as the first operand."""
        step = 0 if self.number == 1 else self.step
        return _fold(padded, combine, self.axis, self.taps, self.gap, step, self.number)

    def sums(self, x: Tensor) -> Tensor:
        if self.number == self.gap == 1 and self.taps == self.size and not self.padding:
            return x.sum(self.axis)
        return self.reduce(self.padded(x), operator.add)

    def counts(self, before: int, after: int, like: Tensor) -> Union[Tensor, int]:
        """How many elements of each window lie in the input, or in this much padding at either end."""
        if sizes.same(self.padding, before) and sizes.same(self.tail, after):
            return self.taps
        starts = iota(self.number) * self.step - self.padding
        if self.gap == 1:
            counts = minimum(starts + self.taps, self.size + after) - maximum(starts, -before)
        else:
            places = starts + iota(self.taps)[:, None] * self.gap
            counts = ((places >= -before) & (places < self.size + after)).astype("int32").sum(0)
        return counts.astype(like.dtype).reshape((self.number, *[1] * (like.rank - 1 - self.axis)))


def winner(earlier: Tensor, later: Tensor) -> Tensor:
    """As in PyTorch, a NaN wins and takes the gradient, and of several the last."""

    def gradients(earlier: Tensor, later: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        is_later = (earlier < later) | primitives.IsNan(later)
        return where(is_later, 0, dy), where(is_later, dy, 0)

    return with_derivative((earlier, later), maximum(earlier, later), gradients)


def _fold(x: Tensor, combine: Combine, axis: int, taps: int, gap: int, step: int, count: int) -> Tensor:
    """Combines neighbouring taps first, which halves the window, so the graph grows with log(taps)."""
    if taps % 2:
        last = _every(x, axis, (taps - 1) * gap, count, step or 1)
        return combine(_fold(x, combine, axis, taps - 1, gap, step, count), last) if taps > 1 else last
    # Only the pairs that start at a multiple of this lie in a window.
    unit = math.gcd(step, 2 * gap)
    needed = (count - 1) * (step // unit) + (taps - 2) * gap // unit + 1
    pairs = combine(_every(x, axis, 0, needed, unit), _every(x, axis, gap, needed, unit))
    return _fold(pairs, combine, axis, taps // 2, 2 * gap // unit, step // unit, count)


def _pair(name: str, values: "tuple[int, ...]") -> "tuple[int, ...]":
    if len(values) not in (1, 2):
        raise InvalidRequest(f"{name} must be [height, width] or one number, got {list(values)}", name)
    return values[0], values[-1]


def windows_of(
    x: Tensor,
    kernel_size: "tuple[int, ...]",
    stride: "Optional[tuple[int, ...]]",
    padding: "tuple[int, ...]",
    ceil_mode: bool,
    channels_last: bool,
) -> "list[Windows]":
    """Those of the width, then those of the height: in that order, a tie goes to the first in memory."""
    expect_axes("batch, height, width, channels" if channels_last else "batch, channels, height, width", x=x)
    kernel_size, padding = _pair("kernel_size", kernel_size), _pair("padding", padding or (0,))
    axes = (1, 2) if channels_last else (2, 3)
    found = []
    for axis, taps, step, pad in zip(axes, kernel_size, _pair("stride", stride or kernel_size), padding):
        size = x.shape[axis]
        if pad >= taps:
            raise InvalidRequest(
                f"padding must be less than kernel_size {list(kernel_size)}, got {list(padding)}", "padding"
            )
        if sizes.surely_less(size + 2 * pad, taps):
            image = [x.shape[at] + 2 * each for at, each in zip(axes, padding)]
            raise InvalidRequest(
                f"kernel_size must fit the padded input {image}, got {list(kernel_size)}", "kernel_size"
            )
        # Rounding up adds no window that would start beyond the input.
        tail = min(pad + step - 1, taps - 1) if ceil_mode else pad
        found.append(Windows(axis, size, taps, step, (pad + size + tail - taps) // step + 1, pad, tail))
    return found[::-1]


def pad_modes(inputs: Inputs, attrs: Attrs) -> OneOf:
    """MindSpore's modes that ask for no other padding than the op's."""
    return OneOf("pad") if any(attrs["padding"]) else OneOf("pad", "valid")


def both_ends(inputs: Inputs, attrs: Attrs) -> object:
    """The op's padding as ONNX's pads has it."""
    return ((attrs["padding"] or (0,)) * 4)[:4]
