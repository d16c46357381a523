"""From a request to its reply."""

from __future__ import annotations

from typing import Callable

from expanders.expansion import pipeline
from expanders.expansion.call import Call, bind, forced_precision
from expanders.expansion.contract import ShapeMismatch
from expanders.expansion.op import Op
from expanders.expansion.options import Options
from expanders.ir.graph import Graph
from expanders.support.errors import ExpanderError
from expanders.targets.target import Target
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import Request

Build = Callable[[Call], Graph]


def expand_request(cell: Op, request: Request, options: Options) -> tuple[Call, CompositeGraph]:
    target = options.target.on(request.process)
    try:
        build = _backward(options) if options.backward else pipeline.expand_call
        call, graph = graph_of_request(cell, request, options.precision, target, build)
        if cell.name in target.primitives and not options.backward:
            graph = _whole_if_listed(call, graph, request, target)
        reply = pipeline.reply_for(call, graph, target)
    except ExpanderError as error:
        name_in_request(error, cell, request)
        raise
    return call, CompositeGraph(reply, cell.name if request.flat else "main", request.process)


def _backward(options: Options) -> Build:
    from expanders.expansion.backward import backward_of_call

    return lambda call: backward_of_call(call, options.of, options.wrt)


def _whole_if_listed(call: Call, graph: Graph, request: Request, target: Target) -> Graph:
    from expanders.expansion import fused

    return fused.whole(call, graph, request) if fused.stays_whole(call, target.primitives) else graph


def graph_of_request(
    cell: Op, request: Request, precision: str | None, target: Target, build: Build
) -> tuple[Call, Graph]:
    forced = forced_precision(
        precision or cell.forced_dtype, target, request.inputs + (request.outputs or [])
    )
    call = bind(cell, request, forced, target.primitives)
    pipeline.vet(call, target)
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
