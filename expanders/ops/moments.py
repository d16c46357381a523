"""The mean, the variance and the standard deviation, for ops that normalise."""

import math
from collections.abc import Sequence
from typing import Callable, Optional

from expanders.expansion.cell import listed
from expanders.ir.builder import with_derivative
from expanders.ir.shapes import Shape
from expanders.ir.tensor import Tensor, full, without_overflow
from expanders.ops.functions import maximum, minimum, rsqrt, sqrt, where
from expanders.ops.scaling import LIFT, inverse_of, squares_fit, squares_gradient
from expanders.ops.stable import HEADROOM, clamp, is_half, largest, stop_gradient


def pivot(x: Tensor, axes: Sequence[int]) -> Tensor:
    """A number to take from each row before it is summed, found without a pass over the row.

    It is the median of 0 and the row's two ends: a constant row's own value, and never a lone outlier.
    """
    first, last = (
        x[tuple(end if axis in axes else slice(None) for axis in range(x.rank))]
        for end in (slice(1), slice(-1, None))
    )
    return stop_gradient(x, clamp(first, minimum(0, last), maximum(0, last)))


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, x - mean and the biased variance, with the axes kept. All are exact for a constant row."""
    statistics = Statistics(x, axes, 0, guarded=False)
    return statistics.mean, statistics.centred, statistics.variance


class Statistics:
    """Of each row of x, with the axes kept. Unless `centre` is set the mean is taken to be 0, as in RmsNorm.

    If `guarded`, a variance whose sum overflows is NaN, where infinity would normalise the row to zeros.
    In float16 the row is scaled first, and nothing overflows.
    """

    def __init__(
        self, x: Tensor, axes: Sequence[int], eps: float, centre: bool = True, guarded: bool = True
    ) -> None:
        self._x, self._axes, self._eps, self._centre = x, axes, eps, centre
        if is_half(x):
            self._scale_first()
            return
        self.centred = deviation = x
        if centre:
            origin = pivot(x, axes)
            shifted = x - origin
            offset = mean(shifted, axes)
            # Squaring the very tensor that is returned would make a compiler store it between its kernels.
            deviation = offset - shifted
            self.mean, self.centred = origin + offset, shifted - offset
        squares = deviation * deviation
        self.variance = _mean_or_nan(squares, axes) if guarded and not squares_fit(x) else mean(squares, axes)

    def _scale_first(self) -> None:
        x, axes, floor = self._x, self._axes, math.sqrt(self._eps)
        self.centred = small = x
        shrink = full((), 1, x.dtype)
        if self._centre:
            lowest, highest = x.min(axes), x.max(axes)
            # The difference of two large elements may overflow.
            shrink = where(highest - lowest < 2**15, shrink, 0.25)
            # A rounded mean leaves a rest. The bounds make it exact for a constant row.
            origin = clamp(x.mean(axes), lowest, highest)
            shifted = x * shrink - origin * shrink
            small = shifted - shifted.mean(axes)
            self.mean = self._with_gradient(origin, lambda dy: dy / self._count)
            self.centred = self._with_gradient(small / shrink, lambda dy: dy - dy.mean(axes))
        scale = inverse_of(abs(small).max(axes), floor)
        self._scaled = small * scale
        scale = scale * shrink
        squares = ((self._scaled * LIFT) ** 2).mean(axes)
        self._deviation = _ScaledDeviation(squares, scale, self._eps)
        self._root = sqrt(squares) / LIFT / scale
        self.variance = self._with_gradient(
            self._root**2, lambda dy: squares_gradient(small, dy, self._count) / shrink
        )

    @property
    def _count(self) -> int:
        return self._x.count(self._axes)

    def _with_gradient(self, y: Tensor, rule: Callable[[Tensor], Tensor]) -> Tensor:
        """Step by step, the gradient would overflow on its way through the scales."""
        return with_derivative(self._x, y, lambda x, y, dy: rule(dy).broadcast_to(x.shape), elementwise=False)

    @property
    def normal(self) -> Tensor:
        """(x - mean) / sqrt(variance + eps)."""
        if not is_half(self._x):
            return self.centred * self.rstd()
        normal, divide = self._scaled * self._deviation.inverse, self._deviation.divide
        return self._with_gradient(
            normal,
            lambda dy: without_overflow(
                lambda dy: divide(projected(dy, normal, self._axes, self._centre)), dy, headroom=HEADROOM
            ),
        )

    def rstd(self, shape: Optional[Shape] = None) -> Tensor:
        """1 / sqrt(variance + eps), in another shape if one is given."""
        if not is_half(self._x):
            return rsqrt((self.variance if shape is None else self.variance.reshape(shape)) + self._eps)
        divide, root = self._deviation.divide, math.sqrt(self._count)
        rstd = self._with_gradient(
            self._deviation.rstd, lambda dy: divide(divide(-dy) / root * (self.normal / root))
        )
        return rstd if shape is None else rstd.reshape(shape)

    @property
    def variance_factors(self) -> tuple[Tensor, ...]:
        """Their product is the variance, of which float16 may hold only a fraction."""
        return (self._root, self._root) if is_half(self._x) else (self.variance,)


def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    """With the axes kept; as the op that the target lists for it, if there is one."""
    if axes and (op := listed("ReduceMean")):
        return op(x, axis=tuple(axes), keep_dims=True)
    if axes and (op := listed("MeanExt")):
        return op(x, dim=tuple(axes), keepdim=True)
    return x.mean(axes)


def _mean_or_nan(squares: Tensor, axes: Sequence[int]) -> Tensor:
    """Infinity over infinity gives the NaN, in two steps a row. Compilers fold x - x and 0 x."""
    if listed("ReduceMean") or listed("MeanExt"):
        total, count = mean(squares, axes), 1
    else:
        total, count = squares.sum(axes), squares.count(axes)
    quotient = total / where(total > largest(total), total, count)
    return with_derivative(total, quotient, lambda total, y, dy: dy / count)


def projected(dnormal: Tensor, normal: Tensor, axes: Sequence[int], centre: bool = True) -> Tensor:
    """The gradient of a normalised row, before it is divided by the standard deviation."""
    centred = dnormal - mean(dnormal, axes) if centre else dnormal
    return centred - normal * mean(dnormal * normal, axes)


class _ScaledDeviation:
    """sqrt(variance + eps) in float16, from `squares`, which is variance (LIFT scale)^2."""

    def __init__(self, squares: Tensor, scale: Tensor, eps: float) -> None:
        # However small eps is, it keeps a constant row from 0 / 0.
        total = squares + maximum(2.0**-20, (scale * (LIFT * math.sqrt(eps))) ** 2) if eps else squares
        self.inverse = rsqrt(total) * LIFT
        self.rstd = self.inverse * scale
        self._scale = scale

    def divide(self, x: Tensor) -> Tensor:
        """x rstd, even where rstd alone overflows."""
        return x * minimum(2**14, self.rstd) * maximum(1, self.inverse * (self._scale * 2.0**-14))


class Deviation:
    """sqrt(variance + eps), for a variance that is given. `of` is the tensor that a forward op found it for.

    With that, an infinite variance is taken for an overflow, and gives NaN and not zeros.
    """

    def __init__(self, variance: Tensor, eps: float, of: Optional[Tensor] = None) -> None:
        self._variance = variance
        if of is not None and not squares_fit(of):
            variance = where(variance > largest(variance), -1 - 2 * eps, variance)
        if not is_half(variance):
            self.rstd = rsqrt(variance + eps)
            return
        scale = inverse_of(sqrt(abs(variance)), math.sqrt(eps))
        self._scaled = _ScaledDeviation(variance * scale * LIFT * scale * LIFT, scale, eps)
        self.rstd = with_derivative(self._variance, self._scaled.rstd, lambda v, y, dy: -0.5 * y * dy * y * y)

    def divide(self, x: Tensor) -> Tensor:
        if not is_half(x):
            return x * self.rstd
        divide = self._scaled.divide
        return with_derivative(
            (x, self._variance), divide(x), lambda x, v, y, dy: (divide(dy), divide(divide(-0.5 * dy) * y))
        )
