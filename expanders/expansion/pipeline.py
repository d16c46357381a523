"""From a call to a graph: trace the op, round its results once, lay them out and finalize the reply."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.expansion.call import Call
from expanders.expansion.cell import Cell
from expanders.expansion.contract import checked_formats, result_dtypes
from expanders.ir import shapes
from expanders.ir.formats import DEFAULT
from expanders.ir.graph import Graph, reachable
from expanders.ir.node import Node
from expanders.ir.tensor import Tensor
from expanders.ir.trace import Trace
from expanders.passes import precision
from expanders.passes.finalize import finalize
from expanders.support.errors import ExpanderError, InvalidDefinition


def expand_call(call: Call) -> Graph:
    cell, inputs, attrs, contract, forced = call
    signature = cell.signature
    pinned = signature.output_dtypes(inputs, attrs) if signature.pins_dtypes else ()
    trace = Trace(forced or precision.working_dtype([*inputs, *(contract or ())], pinned))
    stored: list[Tensor] = []
    has_formats = False
    for shape, dtype, format, _ in inputs:
        stored.append(Tensor(trace, shape, dtype, format))
        has_formats = has_formats or format != DEFAULT
    logical = stored
    token = Trace.current.set(trace)
    try:
        layout = None
        if has_formats:
            from expanders.passes.layout import Layout

            layout = Layout(stored, inputs)
            logical = layout.logical_inputs
        results = as_results(cell, cell.construct(*precision.widen(trace, logical), **attrs))
        results = precision.round_results(trace, results, result_dtypes(call, trace, results, pinned), forced)
        writes, formats = trace.writes, None
        if layout:
            results, writes, formats = layout.store(results, writes, contract)
        if contract:
            formats = checked_formats(call, results, contract)
        return finalize(trace, stored, results, formats, writes, cell.chains_writes)
    except ExpanderError as error:
        error.subject = _in_request_terms(error, call, trace, logical, stored)
        raise
    finally:
        Trace.current.reset(token)
        trace.release()


def as_results(cell: Cell, returned: object) -> Sequence[Tensor]:
    if isinstance(returned, Tensor):
        return (returned,)
    if isinstance(returned, (tuple, list)) and set(map(type, returned)) == {Tensor}:
        return returned
    raise InvalidDefinition(f"{cell} must return a tensor or a tuple of them, got {returned!r}")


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
