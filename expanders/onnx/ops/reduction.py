"""Reductions of a function of the elements."""

from typing import Callable, Optional

from expanders import primitives as p
from expanders.onnx.adapting import adapter
from expanders.onnx.steps import Switch, in_floats, ours, trailing
from expanders.ops import Tensor, log, sqrt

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


_reduction("ReduceL1", lambda x, axes, keep: abs(x).sum(axes, keep))
_reduction("ReduceL2", lambda x, axes, keep: sqrt((in_floats(x) ** 2).sum(axes, keep)))
_reduction("ReduceSumSquare", lambda x, axes, keep: (x * x).sum(axes, keep))
_reduction("ReduceLogSum", lambda x, axes, keep: log(in_floats(x).sum(axes, keep)))
_reduction("ReduceLogSumExp", lambda x, axes, keep: ours("LogSumExp", in_floats(x), dim=axes, keepdim=keep))
_reduction("ReduceSum", lambda x, axes, keep: x.sum(axes, keep))
_reduction("ReduceProd", lambda x, axes, keep: x.reduce(p.ReduceProd, axes, keep))
_reduction("ReduceMax", lambda x, axes, keep: x.max(axes, keep))
_reduction("ReduceMin", lambda x, axes, keep: x.min(axes, keep))
_reduction("ReduceMean", lambda x, axes, keep: in_floats(x).mean(axes, keep))
