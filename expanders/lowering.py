"""From a call to a graph: trace the op, round its results once, lay them out and seal the reply."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.call import Call
from expanders.errors import ExpanderError, InvalidDefinition, InvalidRequest
from expanders.ir import dtypes, shapes
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Dataflow, Node, reachable
from expanders.ir.tensor import Tensor
from expanders.ir.trace import Trace
from expanders.transforms import precision
from expanders.transforms.layout import Layout
from expanders.transforms.sealing import seal


def lower(call: Call) -> Dataflow:
    signature = call.cell.signature
    pinned = signature.output_dtypes(call.inputs, call.attrs) if signature.pins_dtypes else ()
    given = {tensor.dtype for tensor in call.inputs}
    wanted = {*pinned, *[tensor.dtype for tensor in call.outputs or ()]}
    trace = Trace(call.precision or precision.working_dtype(given | wanted))
    stored = inputs = [trace.input(shape, dtype, format) for shape, dtype, format, _ in call.inputs]
    try:
        layout = None
        if any(tensor.format != DEFAULT for tensor in stored):
            layout = Layout(stored, call.inputs)
            inputs = layout.logical_inputs
        results = _construct(call, trace, inputs)
        result_dtypes = _result_dtypes(call, trace, results, pinned)
        if call.precision is None and not given.isdisjoint(dtypes.HALVES):
            results = precision.narrow_if_exact(trace, given, results, result_dtypes)
        results = [result.astype(dtype) for result, dtype in zip(results, result_dtypes)]
        writes = {target: value.astype(target.dtype) for target, value in trace.writes.items()}
        if layout:
            results, writes, formats = layout.store(results, writes, call.outputs)
        else:
            formats = [DEFAULT] * len(results)
        if call.outputs:
            _check_shapes(call, results)
            formats = [output.format for output in call.outputs]
        return seal(trace, stored, results, formats, writes, call.cell.chains_writes)
    except ExpanderError as error:
        error.subject = _in_request_terms(error, call, trace, inputs, stored)
        raise
    finally:
        trace.release()


def _construct(call: Call, trace: Trace, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    token = Trace.current.set(trace)
    try:
        returned = call.cell.construct(*precision.widen(trace, inputs), **call.attrs)
    finally:
        Trace.current.reset(token)
    if isinstance(returned, Tensor):
        return (returned,)
    if not (
        isinstance(returned, (tuple, list)) and returned and all(isinstance(x, Tensor) for x in returned)
    ):
        raise InvalidDefinition(f"{call.cell} must return a tensor or a tuple of them, got {returned!r}")
    return returned


def _result_dtypes(
    call: Call, trace: Trace, results: Sequence[Tensor], pinned: Sequence[str | None]
) -> list[str]:
    """Each result's dtype by the op's declaration, in the precision that `output_desc` asks for."""
    if call.outputs and len(call.outputs) != len(results):
        raise InvalidRequest(
            f"{call.cell.name} gives {len(results)} output(s), got {len(call.outputs)}", ("output_desc",)
        )
    written = {value: target.dtype for target, value in trace.writes.items()}
    chosen = []
    for position, result in enumerate(results):
        dtype = pinned[position] if position < len(pinned) else None
        dtype = dtype or written.get(result) or precision.usual_dtype(result.dtype, call.inputs)
        if call.outputs and (wanted := call.outputs[position].dtype) != dtype:
            if dtypes.KIND[wanted] != dtypes.KIND[dtype]:
                name = call.cell.signature.output_name(position, len(results))
                raise InvalidRequest(
                    f"{name} must be of {dtypes.KIND[dtype]} type, got {wanted}",
                    ("output_desc", position, "data_type"),
                )
            dtype = wanted
        chosen.append(dtype)
    return chosen


class ShapeMismatch(InvalidRequest):
    """`output_desc` gives an output another shape than the op does."""


def _check_shapes(call: Call, results: Sequence[Tensor]) -> None:
    for position, (result, wanted) in enumerate(zip(results, call.outputs or ())):
        if result.shape != wanted.shape and not shapes.compatible(result.shape, wanted.shape):
            name = call.cell.signature.output_name(position, len(results))
            raise ShapeMismatch(
                f"{name} must have shape {list(shapes.stored(result.shape))}, got {list(wanted.shape)}",
                ("output_desc", position, "shape"),
            )


def _in_request_terms(
    error: ExpanderError, call: Call, trace: Trace, inputs: Sequence[Tensor], stored: Sequence[Tensor]
) -> object:
    """Turns an error's subject from a tensor or an axis into the input or attr that it came from."""
    subject = error.subject
    if isinstance(error, shapes.InvalidAxis):
        for name, kind, _ in call.cell.signature.attrs.values():
            value = call.attrs[name]
            if kind.holds_axes and subject in (value if isinstance(value, tuple) else (value,)):
                error.reason = error.reason.replace("axis", name, 1)
                return ("attr", name)
    elif isinstance(subject, tuple) and isinstance(subject[0], Node):
        tensor, field = subject
        sources = reachable(trace.nodes, [tensor])
        suspects = [at for at, pair in enumerate(zip(inputs, stored)) if not sources.isdisjoint(pair)]
        alike = [at for at in suspects if inputs[at].shape == tensor.shape]
        if suspects:
            return ("input_desc", (alike or suspects)[-1], field)
    else:
        return subject
    return None
