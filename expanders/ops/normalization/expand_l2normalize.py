import math

from expanders.ir import dtypes
from expanders.ops import (
    ABSENT,
    Axes,
    NonNegative,
    Tensor,
    assumes,
    expander,
    maximum,
    rsqrt,
    where,
    with_derivative,
)
from expanders.ops.scaling import inverse_of, scaled_length, squares_fit
from expanders.ops.stable import is_half


@expander("L2Normalize")
# PyTorch's eps is a floor under the norm, not under its square.
@assumes(p=2, ord=2, eps=ABSENT)
def expand_l2normalize(x: Tensor, *, axis: Axes = 0, epsilon: NonNegative = 1e-4) -> Tensor:
    """x / sqrt(max(sum(x^2) over axis, epsilon))."""
    if squares_fit(x):
        return x * rsqrt(maximum(epsilon, (x * x).sum(axis)))
    floor = math.sqrt(epsilon)
    if is_half(x) or floor < dtypes.SMALLEST_NORMAL[x.dtype]:
        length, scale = scaled_length(x, axis, floor)
        return x * scale / maximum(floor * scale, length)
    # Scaled, epsilon is 1 for a row below the floor, and any other row has squares of at least 1.
    peak = abs(x).max(axis)
    scale = inverse_of(peak, floor)
    squares = ((x * scale) ** 2).sum(axis)
    inverse = rsqrt(maximum(1, squares))

    def gradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        along_x = where((peak <= floor) & (squares <= 1), 0, (dy * y).sum(axis))
        return (dy - y * along_x) * inverse * scale

    # Using x scale again would make a compiler store it between its kernels.
    return with_derivative(x, x * inverse * scale, gradient, elementwise=False)
