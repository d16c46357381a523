"""The float type that an op computes in, and the types that its results are rounded to."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import dtypes
from expanders.ir import primitives as p
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.ir.trace import Trace

_DOUBLES = frozenset({"float64", "complex128"})
# A compiler accumulates in the declared type, so these round at every element.
_ACCUMULATING = (p.ReduceSum, p.ReduceProd)


def working_dtype(tensors: Sequence[TensorType], others: Sequence[str | None] = ()) -> str:
    for tensor in tensors:
        if tensor.dtype in _DOUBLES:
            return "float64"
    return "float32" if _DOUBLES.isdisjoint(others) else "float64"


def widen(trace: Trace, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs with every float in the working type. A cast that the op never uses is dropped later."""
    working = trace.float_dtype
    attrs = {"dst_type": working}
    widened = []
    for tensor in inputs:
        if tensor.dtype == working or tensor.dtype not in dtypes.FLOATS:
            widened.append(tensor)
        else:
            wide = trace.emit(p.Cast, (tensor,), attrs, (tensor.shape, working, tensor.format))
            trace.sources[wide] = tensor
            widened.append(wide)
    return widened


def round_results(
    trace: Trace, results: Sequence[Tensor], result_dtypes: Sequence[str], forced: str | None
) -> list[Tensor]:
    """The results in their dtypes. The trace's writes are rounded to theirs too."""
    if trace.sources and not forced:
        half = next(iter(trace.sources.values())).dtype
        if half in dtypes.HALVES and _needs_no_widening(
            trace, half, [*results, *trace.writes], result_dtypes
        ):
            results = _narrowed(trace, half, results)
    rounded = list(map(Tensor.astype, results, result_dtypes))
    for target, value in trace.writes.items():
        trace.writes[target] = value.astype(target.dtype)
    return rounded


def _needs_no_widening(
    trace: Trace, half: str, roots: Sequence[Tensor], result_dtypes: Sequence[str]
) -> bool:
    """Whether all floats are of one half type, and no step rounds or one does and the rest only move data."""
    steps = trace.nodes[len(trace.sources) :]
    computing = rounding = 0
    for node in steps:
        primitive = node.primitive
        assert primitive is not None
        if primitive is p.Cast:
            if node.dtype in dtypes.INEXACT and node.dtype != half and node.operands[0].dtype != "bool":
                return False
        elif not primitive.only_moves_data:
            computing += 1
            rounding += primitive.rounds and node.dtype in dtypes.INEXACT
            if rounding and (computing > 1 or primitive in _ACCUMULATING or not node.operands):
                return False
    for tensor in [*roots, *[operand for node in steps for operand in node.operands]]:
        if tensor.primitive is None and tensor.dtype != half and tensor.dtype in dtypes.INEXACT:
            is_exact_constant = tensor.value is not None and dtypes.half_holds(half, tensor.value)
            if not is_exact_constant:
                return False
    return dtypes.INEXACT.intersection([*result_dtypes, *[x.dtype for x in trace.sources.values()]]) == {half}


def _narrowed(trace: Trace, half: str, results: Sequence[Tensor]) -> list[Tensor]:
    """The same steps on the inputs as they came."""
    wide = trace.float_dtype
    narrow = trace.sources.copy()

    def narrowed(tensor: Tensor) -> Tensor:
        if tensor in narrow:
            return narrow[tensor]
        return trace.constant(tensor.value, half) if tensor.is_constant and tensor.dtype == wide else tensor

    for node in trace.nodes[len(narrow) :]:
        assert node.primitive is not None
        attrs = {**node.attrs, "dst_type": half} if node.attrs.get("dst_type") == wide else node.attrs
        narrow[node] = node.primitive.apply(tuple(map(narrowed, node.operands)), attrs)
    for target, value in trace.writes.items():
        trace.writes[target] = narrowed(value)
    return list(map(narrowed, results))
