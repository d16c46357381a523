"""Running sums and products along an axis."""

from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import sizes
from expanders.ir.slices import END
from expanders.onnx.adapting import adapter, type_rule
from expanders.onnx.ops.shape import slice_of
from expanders.onnx.steps import Switch, part, trailing
from expanders.ops import Tensor, concat, exp, full, log1p, maximum, where
from expanders.primitives.constants import assume
from expanders.primitives.slicing import along

# As for Argmax, a position on an axis is an int32.
_LONGEST_AXIS = 2**31


def powers_of_two_below(size: int) -> list[int]:
    """For a free size, all that it may reach."""
    limit = min(sizes.bounds(size)[1], _LONGEST_AXIS)
    return [2**power for power in range(_LONGEST_AXIS.bit_length()) if 2**power < limit]


def _between(x: Tensor, axis: int, start: int, end: int) -> Tensor:
    """Clamped to a free size too."""
    return slice_of(x, starts=(start,), ends=(end,), axes=(axis,))


def apart(x: Tensor, axis: int, distance: int) -> tuple[Tensor, Tensor]:
    """The earlier and the later element of each pair that is this far apart. There may be none."""
    earlier, later = _between(x, axis, 0, -distance), _between(x, axis, distance, END)
    return assume(earlier, later.shape), later


def scanned(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor, int], Tensor]) -> Tensor:
    """The inclusive scan by Hillis and Steele. `combine` takes two elements and how far apart they are.

    With a free size, the steps that reach past the axis only copy it.
    """
    for distance in powers_of_two_below(x.shape[axis]):
        done = _between(x, axis, 0, distance)
        x = assume(concat([done, combine(*apart(x, axis, distance), distance)], axis), x.shape)
    return x


def flipped(x: Tensor, axis: int) -> Tensor:
    return assume(along(x, axis, slice(None, None, -1)), x.shape)


def _running(scan: Callable[[Tensor, int], Tensor], neutral: int) -> Callable[..., Tensor]:
    def running(x: Tensor, *, axis: int, exclusive: Switch = 0, reverse: Switch = 0) -> Tensor:
        x = trailing(x, axis)
        axis = x.axis(axis)
        x = flipped(x, axis) if reverse else x
        if exclusive:
            first = full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), neutral, x.dtype)
            x = assume(part(concat([first, x], axis), axis, 0, x.shape[axis]), x.shape)
        return flipped(scan(x, axis), axis) if reverse else scan(x, axis)

    return running


def _sums(x: Tensor, axis: int) -> Tensor:
    """With a free size, the primitive would be lowered to a square of it."""
    if sizes.is_known(x.shape[axis]):
        return p.CumSum(x, axis=axis)
    return scanned(x, axis, lambda earlier, later, _: earlier + later)


adapter("CumSum")(_running(_sums, 0))
adapter("CumSum", needs=("CumSum",))(_running(lambda x, axis: p.CumSum(x, axis=axis), 0))
adapter("CumProd")(_running(lambda x, axis: scanned(x, axis, lambda earlier, later, _: earlier * later), 1))


def _log_add_exp(a: Tensor, b: Tensor, distance: int) -> Tensor:
    # Two equal infinities have no difference.
    return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))))


@adapter("LogCumSumExp")
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    x = trailing(x, axis)
    return scanned(x, x.axis(axis), _log_add_exp)


@type_rule("CumSum")
@type_rule("CumProd")
@type_rule("LogCumSumExp")
def running_type(x: Tensor, *others: Tensor, **attrs: Any) -> Tensor:
    return x
