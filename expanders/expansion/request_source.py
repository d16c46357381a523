"""A request as a source: a graph of one fused node."""

from __future__ import annotations

from typing import Callable

from expanders.expansion import catalogue, tracing
from expanders.expansion.call import Call, bind, forced_precision
from expanders.expansion.contract import ShapeMismatch
from expanders.expansion.driver import Source, run_passes
from expanders.expansion.op import Op
from expanders.expansion.options import Options
from expanders.ir.graph import Graph
from expanders.ir.sizes import UnknownSize
from expanders.ir.tensor import Tensor
from expanders.passes.finalize import defer_writes
from expanders.support.errors import ExpanderError
from expanders.targets.target import Target
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import Request

Build = Callable[[Call], Graph]


class RequestSource(Source):
    def __init__(self, cell: Op, request: Request) -> None:
        self.cell, self.request, self.chains_writes = cell, request, cell.chains_writes

    def fused(self, options: Options) -> Graph:
        """Unless the target lists the op, the one node gives way to its body at once."""
        cell, request, target = self.cell, self.request, options.target
        build = _backward(options) if options.backward else tracing.expand_call
        call, graph = graph_of_request(cell, request, options.precision, target, build)
        self.call, self.precision, self.inputs = call, call.precision, graph.inputs
        if cell.name in target.listed and not options.backward:
            from expanders.expansion import fused

            graph = fused.whole(call, graph, request) if fused.stays_whole(call, target.listed) else graph
        if not catalogue.is_builtin(cell):
            graph = defer_writes(graph, target)
        if call.attr_inputs:
            count = len(call.inputs)
            unused = [Tensor(shape, dtype, format) for shape, dtype, format, _ in call.attr_inputs]
            graph.inputs = [*graph.inputs[:count], *unused, *graph.inputs[count:]]
        return graph


def expand_request(cell: Op, request: Request, options: Options) -> tuple[Call, CompositeGraph]:
    source = RequestSource(cell, request)
    try:
        reply = run_passes(source, options.on(request.process))
    except ExpanderError as error:
        if hasattr(source, "call"):
            # Once the op is traced, only a size can be traced back to the request.
            is_size = isinstance(error, UnknownSize)
            error.subject = tracing.input_with(error.subject, source.inputs) if is_size else None
        name_in_request(error, cell, request)
        raise
    return source.call, CompositeGraph(reply, cell.name if request.flat else "main", request.process)


def _backward(options: Options) -> Build:
    from expanders.expansion.backward import backward_of_call

    return lambda call: backward_of_call(call, options.of, options.wrt)


def graph_of_request(
    cell: Op, request: Request, precision: str | None, target: Target, build: Build
) -> tuple[Call, Graph]:
    forced = forced_precision(
        precision or cell.forced_dtype, target, request.inputs + (request.outputs or [])
    )
    call = bind(cell, request, forced, target.listed)
    if cell.name in target.vetted and catalogue.is_builtin(cell):
        target.vet(cell.name, call.inputs, call.attrs, call.precision)
    try:
        return call, build(call)
    except ShapeMismatch as mismatch:
        return _with_true_scalars(call, request, build, mismatch)


def _with_true_scalars(
    call: Call, request: Request, build: Build, mismatch: ShapeMismatch
) -> tuple[Call, Graph]:
    """The flat form writes a scalar as [1], so only `output_desc` shows that ExpandDims was given one."""
    inputs = [tensor._replace(shape=()) if tensor.shape == (1,) else tensor for tensor in call.inputs]
    if request.flat and inputs != call.inputs:
        call = call._replace(inputs=inputs)
        try:
            return call, build(call)
        except ExpanderError:
            pass
    raise mismatch


def name_in_request(error: ExpanderError, cell: Op, request: Request) -> None:
    """An op names its own parameter as an error's subject. This finds where the request has it."""
    if isinstance(error.subject, str):
        error.subject = cell.signature.subject_named(error.subject, request)
    if isinstance(error.subject, tuple) and error.subject[0] == "input_desc" and error.subject[1:]:
        # A backward graph has inputs that the request has not.
        error.subject = error.subject if error.subject[1] < len(request.inputs) else None
