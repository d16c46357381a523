"""The mean and the variance, for ops that normalise."""

from collections.abc import Sequence

from expanders.ir.tensor import Tensor
from expanders.ops.functions import maximum, minimum
from expanders.ops.stable import clamp, stop_gradient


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
    origin = pivot(x, axes)
    shifted = x - origin
    offset = shifted.mean(axes)
    # Squaring the very tensor that is returned would make a compiler store it between its kernels.
    deviation = offset - shifted
    return origin + offset, shifted - offset, (deviation * deviation).mean(axes)
