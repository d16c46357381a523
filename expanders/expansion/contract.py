"""An op's results against its declaration and the request's `output_desc`."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.expansion.call import Call
from expanders.ir import dtypes, shapes
from expanders.ir.builder import current
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.support.errors import InvalidRequest


class ShapeMismatch(InvalidRequest):
    """`output_desc` gives an output another shape than the op does."""


def result_dtypes(call: Call, results: Sequence[Tensor], pinned: Sequence[str | None]) -> list[str]:
    """Each result's dtype by the op's declaration, in the precision that `output_desc` asks for."""
    contract = call.outputs
    if contract and len(contract) != len(results):
        raise InvalidRequest(
            f"{call.cell.name} gives {len(results)} output(s), got {len(contract)}", ("output_desc",)
        )
    chosen = []
    for position, result in enumerate(results):
        declared = pinned[position] if pinned and position < len(pinned) else None
        declared = declared or current().declared_dtypes.get(result)
        if declared == "float32" and call.precision == "float16" and not _is_asked_for(call, position):
            declared = None
        if contract:
            dtype, kind = contract[position].dtype, dtypes.KIND[declared or result.dtype]
            if dtypes.KIND[dtype] != kind:
                name = call.cell.signature.output_name(position, len(results))
                raise InvalidRequest(
                    f"{name} must be of {kind} type, got {dtype}", ("output_desc", position, "data_type")
                )
        else:
            dtype = declared or _usual_dtype(result, call)
        chosen.append(dtype)
    return chosen


def _is_asked_for(call: Call, position: int) -> bool:
    """Whether the output takes its dtype from an input or an attr, and not from the op's own choice."""
    outputs = call.cell.signature.outputs
    return position < len(outputs) and outputs[position][1] not in ("", "float32")


def _usual_dtype(result: Tensor, call: Call) -> str:
    """That of the input that the result is written to, or else of the first input of its kind."""
    inputs = call.inputs
    for target, value in current().writes.items():
        if value is result:
            return str(target.dtype)
    if result.dtype in dtypes.FLOATS:
        for tensor in inputs:
            if tensor.dtype in dtypes.INEXACT:
                return dtypes.PART.get(tensor.dtype, tensor.dtype)
        return "float16" if result.dtype == call.precision == "float16" else "float32"
    if result.dtype in dtypes.COMPLEXES:
        return next((tensor.dtype for tensor in inputs if tensor.dtype in dtypes.COMPLEXES), result.dtype)
    return result.dtype


def checked_formats(call: Call, results: Sequence[Tensor], contract: Sequence[TensorType]) -> list[str]:
    """The formats to echo, once the shapes are known to be as stated."""
    formats: list[str] = []
    for result, (shape, _, format, _) in zip(results, contract):
        # Numbers may be standing in for the inputs' sizes, and then say nothing of the request's names.
        fits = shapes.unify if shapes.UNKNOWN in result.shape else shapes.compatible
        if not fits(result.shape, shape):
            name = call.cell.signature.output_name(len(formats), len(results))
            raise ShapeMismatch(
                f"{name} must have shape {list(shapes.stored(result.shape))}, got {list(shape)}",
                ("output_desc", len(formats), "shape"),
            )
        formats.append(format)
    return formats
