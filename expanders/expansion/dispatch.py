"""Request -> expand_<op> -> graph, and what is logged when that fails."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from expanders.expansion import cache, catalogue
from expanders.expansion.backward import lower_backward
from expanders.expansion.call import Call, bind
from expanders.expansion.cell import Cell, MixedPrecisionType
from expanders.expansion.contract import ShapeMismatch
from expanders.expansion.options import DEFAULTS, Options
from expanders.expansion.pipeline import expand_call
from expanders.ir.graph import Graph
from expanders.support import log
from expanders.support.errors import (
    Declined,
    ExpanderError,
    InvalidDocument,
    MalformedJson,
    MissingField,
    UnknownOp,
    brief,
    explain,
)
from expanders.support.spelling import near_misses
from expanders.wire import request as wire
from expanders.wire.document import Json, parse, require_object
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import Request


class Expansion(NamedTuple):
    call: Call
    graph: CompositeGraph


def expand(request: Json, *, precision: MixedPrecisionType = MixedPrecisionType.NOTSET) -> CompositeGraph:
    """The graph for a request of either form. Raises an ExpanderError where there is none."""
    return expansion_of(request, Options(precision.value)).graph


def get_op_expander(json_str: str) -> str | None:
    """The graph's JSON. Never raises: logs and gives None, or "" for a flat request that is declined."""
    document = None
    try:
        if not isinstance(json_str, (str, bytes)):
            raise InvalidDocument(f"a request must be a JSON string, got {type(json_str).__name__}")
        document = parse(json_str)
        return reply_to(document).decode()
    except Exception as error:
        keeps_stock_kernel = isinstance(error, Declined) and wire.is_flat(document)
        report(error, document, level=log.INFO if keeps_stock_kernel else log.ERROR)
        return "" if keeps_stock_kernel else None


def expand_with(cell: Cell, expand_info: Json) -> CompositeGraph:
    """A cell's graph for kernel info of either form, which here may lack `name` and `process`."""
    info = require_object(expand_info, "expand_info")
    enveloped = "expand_info" in info
    info = {"process": "", **require_object(info.get("expand_info", info), "expand_info"), "name": cell.name}
    groups = info.get("input_desc")
    flat = not enveloped and isinstance(groups, list) and any(isinstance(group, list) for group in groups[:1])
    return expansion_of(info if flat else {"expand_info": info}, cell=cell).graph


def expansion_of(
    document: Any, options: Options = DEFAULTS, source: str = "", cell: Cell | None = None
) -> Expansion:
    """`source` names the request's file in warnings."""
    try:
        return _expansion(
            *_read(document, source, cell),
            options.precision,
            lower_backward if options.backward else expand_call,
        )
    except ExpanderError as error:
        _locate(error, document)
        raise


def reply_to(document: Any, options: Options = DEFAULTS, source: str = "") -> bytes:
    """The JSON of the graph that `expansion_of` gives, sooner where many requests are alike."""
    try:
        cell, request = _read(document, source)
        if options.backward:
            return expansion_of(document, options, source).graph.to_json().encode()
        return cache.reply(cell, request, options.precision, _graph)
    except ExpanderError as error:
        _locate(error, document)
        raise


def _read(document: Any, source: str, cell: Cell | None = None) -> tuple[Cell, Request]:
    name = wire.kernel_info(document)["name"]
    # A name that is not a string is left for the schema to refuse.
    if cell is None and isinstance(name, str):
        cell = catalogue.require(name)
    request = wire.read(document)
    assert cell is not None
    if request.attrs and not cell.signature.attr_keys.issuperset(request.attrs):
        for given, meant in near_misses(cell.signature.attr_keys, request.attrs):
            log.write(
                log.WARNING, _at(source, f"{cell.name} has no attr {brief(given)}; did you mean {meant}?")
            )
    return cell, request


def _locate(error: ExpanderError, document: Any) -> None:
    if not (error.path or isinstance(error, (MissingField, UnknownOp))):
        error.path = wire.path_to(error.subject, document)


def _graph(cell: Cell, request: Request, precision: str | None) -> CompositeGraph:
    return _expansion(cell, request, precision, expand_call).graph


def _expansion(
    cell: Cell, request: Request, precision: str | None, build: Callable[[Call], Graph]
) -> Expansion:
    call = bind(cell, request, precision)
    try:
        dataflow = build(call)
    except ShapeMismatch as mismatch:
        call, dataflow = _with_true_scalars(call, request, build, mismatch)
    return Expansion(call, CompositeGraph(dataflow, cell.name if request.flat else "main", request.process))


def _with_true_scalars(
    call: Call, request: Request, build: Callable[[Call], Graph], mismatch: ShapeMismatch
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


def _at(source: str, message: str) -> str:
    return f"{source}: {message}" if source else message


def report(
    error: Exception, document: Any, source: str = "", level: int = log.ERROR, batch: bool = False
) -> None:
    """Logs a failure in the original's words. In a batch, every failure also names its source."""
    if isinstance(error, (MissingField, UnknownOp)):
        log.write(level, str(error))
        if isinstance(error, UnknownOp) and error.nearest:
            log.write(level, _at(source, f"no such op; the nearest names are {', '.join(error.nearest)}"))
        elif batch:
            log.write(level, _at(source, "no graph for this request"))
        return
    if isinstance(error, InvalidDocument) or document is None:
        log.write(level, "Failed to generate graph kernel op")
    else:
        name = wire.kernel_info(document)["name"]
        log.write(
            level, f"Failed to generate graph of: {name.lower() if isinstance(name, str) else brief(name)}"
        )
    if isinstance(error, MalformedJson):
        log.write(level, *_traceback(error, source))
    else:
        log.write(level, _at(source, explain(error)))


def _traceback(error: MalformedJson, source: str) -> list[str]:
    from traceback import format_tb

    frames = "".join(format_tb(error.__traceback__)).splitlines()
    return ["Traceback (most recent call last):", *frames, f"JSONDecodeError: {_at(source, str(error))}"]
