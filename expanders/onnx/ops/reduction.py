"""Reductions of a function of the elements."""

from typing import Callable, Optional

from expanders import primitives as p
from expanders.ir import dtypes, sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.steps import Switch, in_floats, ours, trailing
from expanders.ops import Tensor, log, sqrt
from expanders.ops.scaling import scaled_length, sum_of_squares
from expanders.ops.stable import is_half
from expanders.primitives.reduction import reduced_shape

Axes = tuple[int, ...]


def _reduction(op_type: str, formula: Callable[[Tensor, Optional[Axes], bool], Tensor]) -> None:
    @adapter(op_type)
    def reduce(
        x: Tensor, *, axes: Optional[Axes] = None, keepdims: Switch = 1, noop_with_empty_axes: Switch = 0
    ) -> Tensor:
        if axes:
            x = trailing(x, *axes)
            return formula(x, x.axes(axes), bool(keepdims)).astype(x.dtype)
        if noop_with_empty_axes or not x.shape:
            # Each element is then a set of its own, to which the rest of the formula still applies.
            return formula(trailing(x)[..., None], (-1,), False).astype(x.dtype)
        return formula(x, None, bool(keepdims)).astype(x.dtype)


def _length(x: Tensor, axes: Optional[Axes], keep: bool) -> Tensor:
    if not is_half(x):
        return sqrt((in_floats(x) ** 2).sum(axes, keep))
    return _kept_if(keep, p.RealDiv(*scaled_length(x, axes)), x, axes)


def _squares(x: Tensor, axes: Optional[Axes], keep: bool) -> Tensor:
    return _kept_if(keep, sum_of_squares(x, axes), x, axes) if is_half(x) else (x * x).sum(axes, keep)


def _kept_if(keep: bool, y: Tensor, x: Tensor, axes: Optional[Axes]) -> Tensor:
    return y.reshape(reduced_shape(x.shape, axes or (), keep))


def _mean(x: Tensor, axes: Optional[Axes], keep: bool) -> Tensor:
    """That of integers rounds toward zero."""
    if x.dtype in dtypes.FLOATS or dtypes.FINITE_RANGE[x.dtype][1] > 2**32:
        return in_floats(x).mean(axes, keep)
    return p.Div(x.astype("int64").sum(axes, keep), sizes.maximum(x.count(axes), 1))


def _any(x: Tensor, axes: Optional[Axes], keep: bool) -> Tensor:
    """The maximum of nothing is negative."""
    return x.astype("int32").max(axes, keep) > 0


_reduction("ReduceL1", lambda x, axes, keep: abs(x).sum(axes, keep))
_reduction("ReduceL2", _length)
_reduction("ReduceSumSquare", _squares)
_reduction("ReduceLogSum", lambda x, axes, keep: log(in_floats(x).sum(axes, keep)))
_reduction("ReduceLogSumExp", lambda x, axes, keep: ours("LogSumExp", in_floats(x), dim=axes, keepdim=keep))
_reduction("ReduceSum", lambda x, axes, keep: x.sum(axes, keep))
_reduction("ReduceProd", lambda x, axes, keep: x.reduce(p.ReduceProd, axes, keep))
_reduction("ReduceMax", lambda x, axes, keep: _any(x, axes, keep) if x.dtype == "bool" else x.max(axes, keep))
_reduction(
    "ReduceMin", lambda x, axes, keep: ~_any(~x, axes, keep) if x.dtype == "bool" else x.min(axes, keep)
)
_reduction("ReduceMean", _mean)
