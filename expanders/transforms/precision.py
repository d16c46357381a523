"""The float type that an op computes in, and the types that its results are rounded to."""

from __future__ import annotations

from collections.abc import Sequence, Set

from expanders.ir import dtypes
from expanders.ir import primitives as p
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.ir.trace import Trace


def working_dtype(tensor_dtypes: Set[str | None]) -> str:
    return "float64" if "float64" in tensor_dtypes or "complex128" in tensor_dtypes else "float32"


def widen(trace: Trace, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs with every float in the working type. A cast that the op never uses is dropped later."""
    working = trace.float_dtype
    widened = list(inputs)
    for position, tensor in enumerate(inputs):
        if tensor.dtype != working and tensor.dtype in dtypes.FLOATS:
            wide = widened[position] = p.Cast.apply((tensor,), {"dst_type": working})
            trace.sources[wide] = tensor
    return widened


def usual_dtype(computed: str, inputs: Sequence[TensorType]) -> str:
    """A float result has the precision of the first inexact input, and a complex one of the first complex."""
    if computed in dtypes.FLOATS:
        for tensor in inputs:
            if tensor.dtype in dtypes.INEXACT:
                return dtypes.PART.get(tensor.dtype, tensor.dtype)
        return "float32"
    if computed in dtypes.COMPLEXES:
        return next((tensor.dtype for tensor in inputs if tensor.dtype in dtypes.COMPLEXES), computed)
    return computed


def narrow_if_exact(
    trace: Trace, input_dtypes: Set[str], results: Sequence[Tensor], result_dtypes: Sequence[str]
) -> Sequence[Tensor]:
    """The results computed in half precision, where widening changes nothing; else as they are."""
    inexact = dtypes.INEXACT.intersection([*input_dtypes, *result_dtypes])
    if len(inexact) != 1:
        return results
    (half,) = inexact
    if not _rounds_at_most_once(trace, half):
        return results
    wide = trace.float_dtype
    narrow: dict[Tensor, Tensor] = {}

    def narrowed(tensor: Tensor) -> Tensor:
        return (
            tensor.astype(half) if tensor.is_constant and tensor.dtype == wide else narrow.get(tensor, tensor)
        )

    for node in tuple(trace.nodes):
        assert node.primitive is not None
        attrs = {**node.attrs, "dst_type": half} if node.attrs.get("dst_type") == wide else node.attrs
        narrow[node] = node.primitive.apply(tuple(map(narrowed, node.operands)), attrs)
    trace.writes = {target: narrowed(value) for target, value in trace.writes.items()}
    return [narrowed(result) for result in results]


def _rounds_at_most_once(trace: Trace, half: str) -> bool:
    """Whether no step rounds, or one does and the others only move data."""
    steps, rounding = 0, 0
    for node in trace.nodes:
        primitive = node.primitive
        assert primitive is not None
        if node in trace.sources:
            continue
        if not node.operands or node.dtype in dtypes.COMPLEXES:
            return False
        for operand in node.operands:
            is_float_constant = operand.value is not None and operand.dtype in dtypes.FLOATS
            if is_float_constant and not dtypes.half_holds(half, operand.value):
                return False
        if primitive is p.Cast:
            rounds = node.operands[0].dtype not in ("bool", half) and node.dtype != half
        else:
            rounds = primitive.rounds
            steps += not primitive.only_moves_data
        if rounds and node.dtype in dtypes.FLOATS:
            # A compiler accumulates in the declared type, so a sum rounds at every element.
            if primitive in (p.Cast, p.ReduceSum, p.ReduceProd):
                return False
            rounding += 1
        if rounding and steps > 1:
            return False
    return True
