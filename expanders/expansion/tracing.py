"""An op's body: its formula traced, its results rounded once, and its tensors laid out."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.expansion.call import Call
from expanders.expansion.contract import checked_formats, result_dtypes
from expanders.expansion.listed import substituted
from expanders.expansion.op import Op, formula_of
from expanders.ir import shapes
from expanders.ir.builder import Builder
from expanders.ir.formats import DEFAULT, FRACTAL_NZ
from expanders.ir.graph import Graph, built, reachable
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.ir.sizes import Size, UnknownSize
from expanders.ir.tensor import Tensor
from expanders.passes import precision
from expanders.support.errors import ExpanderError, InvalidDefinition, blame_plugin


def expand_call(call: Call) -> Graph:
    """The op's graph for any target: in the right precision and formats, its writes not yet nodes."""
    cell, inputs, attrs, contract, forced, process, _, listed = call
    signature = cell.signature
    pinned = signature.output_dtypes(inputs, attrs) if signature.pins_dtypes else ()
    working = forced or precision.working_dtype([*inputs, *(contract or ())], pinned)
    stored: list[Tensor] = []
    has_formats = False
    # Equal shapes become one object, which spares each node a comparison.
    static: dict[Shape, Shape] = {}
    for shape, dtype, format, _ in inputs:
        shared = static.get(shape)
        if shared is None and shapes.is_static(shape):
            shared = static[shape] = shape
        stored.append(Tensor(shared or shapes.named(shape), dtype, format))
        has_formats = has_formats or format != DEFAULT
    logical = stored
    builder = Builder(working, process, False, listed - {cell.name} if cell.name in listed else listed)
    try:
        if has_formats:
            from expanders.passes import layout

            logical = layout.logical_inputs(stored, inputs)
            if any(each.format == FRACTAL_NZ for each in (*inputs, *(contract or ()))):
                # Only primitives can be laid out in blocks.
                builder.listed = frozenset()
        with builder:
            results = as_results(cell, formula_of(cell)(*precision.widen(logical), **attrs))
            results = list(map(precision.rounded, results, result_dtypes(call, results, pinned)))
            for target, value in builder.writes.items():
                builder.writes[target] = precision.rounded(value, target.dtype)
        graph = built(builder, logical, substituted(builder, results) if builder.stands_for else results)
        if builder.variables:
            graph = precision.narrowed(graph, builder, is_forced=bool(forced))
        if has_formats:
            graph = layout.store(graph, stored, contract, attrs.get("channels_last", False))
        if contract:
            graph.output_formats = checked_formats(call, graph.outputs, contract)
        return graph
    except Exception as error:
        blame_plugin(error)
        if isinstance(error, ExpanderError):
            error.subject = _in_request_terms(error, call, builder.nodes, logical, stored)
        raise


def as_results(cell: Op, returned: object) -> Sequence[Tensor]:
    if isinstance(returned, Tensor):
        return (returned,)
    if isinstance(returned, (tuple, list)) and set(map(type, returned)) == {Tensor}:
        return returned
    raise InvalidDefinition(f"{cell} must return a tensor or a tuple of them, got {returned!r}")


def _in_request_terms(
    error: ExpanderError,
    call: Call,
    nodes: Sequence[Tensor],
    inputs: Sequence[Tensor],
    stored: Sequence[Tensor],
) -> object:
    """Turns an error's subject from a tensor, a size or an axis into the input or attr that it came from."""
    subject = error.subject
    if isinstance(error, shapes.InvalidAxis):
        for name, attr in call.cell.signature.attrs.items():
            value = call.attrs[name]
            if attr.annotation.holds_axes and subject in (value if isinstance(value, tuple) else (value,)):
                error.reason = error.reason.replace("axis", name, 1)
                return name
    elif isinstance(error, UnknownSize):
        return input_with(subject, stored)
    elif isinstance(subject, tuple) and isinstance(subject[0], Node):
        tensor, field = subject
        sources = reachable(nodes, [tensor])
        suspects = [at for at, pair in enumerate(zip(inputs, stored)) if not sources.isdisjoint(pair)]
        alike = [at for at in suspects if inputs[at].shape == tensor.shape]
        if suspects:
            return ("input_desc", (alike or suspects)[-1], field)
    else:
        return subject
    return None


def input_with(size: object, inputs: Sequence[Tensor]) -> object:
    names = size.names() if isinstance(size, Size) else set()
    for position, tensor in enumerate(inputs):
        if any(isinstance(each, Size) and each.names() & names for each in tensor.shape):
            return ("input_desc", position, "shape")
    return None
