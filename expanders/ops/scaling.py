"""Keeping sums of squares in range, for the norms. float16 overflows past 256 squared, float32 past 2e19."""

import math

from expanders import primitives as p
from expanders.ir import dtypes
from expanders.ir.builder import with_derivative
from expanders.ir.tensor import Over, Tensor
from expanders.ops.functions import maximum, sqrt
from expanders.ops.stable import clamp, is_half, largest, stop_gradient
from expanders.primitives.reduction import reduced_shape

# Scaled elements are within 4. Times this, their squares use the upper part of float16's range.
LIFT = 32


def squares_fit(x: Tensor) -> bool:
    """Whether x comes from a type so narrow that any sum of its squares is a normal number in x's own."""
    if x.primitive in (p.Add, p.Reshape):
        return all(map(squares_fit, x.operands))
    source = x.operands[0] if x.primitive is p.Cast else x
    return source.dtype in dtypes.FLOATS and largest(source) < largest(x) ** 0.25


def inverse_of(peak: Tensor, floor: float = 0) -> Tensor:
    """A scale for numbers up to `peak`: 1 / max(peak, floor), but always a normal number.

    A result must not depend on it.
    """
    smallest = dtypes.SMALLEST_NORMAL[peak.dtype]
    return stop_gradient(peak, p.Reciprocal(clamp(peak, max(floor, smallest), max(floor, 1 / smallest))))


def scaled_length(x: Tensor, axis: Over, floor: float = 0) -> tuple[Tensor, Tensor]:
    """The L2 norm of x times a scale that keeps it in range, and that scale."""
    scale = inverse_of(abs(x).max(axis), floor)
    scaled = x * scale
    if not is_half(x):
        return sqrt((scaled * scaled).sum(axis)), scale
    length = sqrt(((scaled * LIFT) ** 2).mean(axis)) * (math.sqrt(int(x.count(axis))) / LIFT)

    def gradient(scaled: Tensor, length: Tensor, dy: Tensor) -> Tensor:
        return dy * (scaled / maximum(dtypes.SMALLEST_NORMAL[x.dtype], length))

    return with_derivative(scaled, length, gradient, elementwise=False), scale


def sum_of_squares(x: Tensor, axis: Over, count: int = 1) -> Tensor:
    """sum(x^2) / count, without the axes. In float16 single squares may be out of range where this is not."""
    if not is_half(x):
        total = (x * x).sum(axis, keep_dims=False)
        return total if count == 1 else total / count
    length, scale = scaled_length(x, axis)
    squares = (length / math.sqrt(count) / scale) ** 2
    with_derivative(x, squares, lambda x, y, dy: squares_gradient(x, dy, count), elementwise=False)
    return squares.reshape(reduced_shape(x.shape, () if axis is None else x.axes(axis), False))


def squares_gradient(x: Tensor, dy: Tensor, count: int) -> Tensor:
    """2 x dy / count, in an order that keeps float16 in range."""
    root = math.sqrt(2 / count)
    return 2 * (dy * x) if count == 1 else dy * root * (x * root)
