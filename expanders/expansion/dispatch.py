"""A document -> expand_<op>, or each of its nodes' -> a graph; and what is logged when that fails."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from expanders.expansion import cache, catalogue
from expanders.expansion.call import Call
from expanders.expansion.op import MixedPrecisionType, Op
from expanders.expansion.options import DEFAULTS, Options
from expanders.expansion.request_source import expand_request
from expanders.support import log
from expanders.support.errors import (
    Declined,
    ExpanderError,
    InvalidDocument,
    InvalidSetting,
    MalformedJson,
    MissingField,
    UnknownOp,
    brief,
    cut,
    explain,
)
from expanders.wire import request as wire
from expanders.wire.document import Json, is_graph, parse, require_object
from expanders.wire.graph import CompositeGraph


class Expansion(NamedTuple):
    # None where the document is a composite graph.
    call: Call | None
    # For a target that reads ONNX, its nodes are ONNX's.
    graph: CompositeGraph
    output_names: Sequence[str] = ()


def expand(
    request: Json | CompositeGraph,
    *,
    precision: MixedPrecisionType = MixedPrecisionType.NOTSET,
    target: Any = None,
) -> CompositeGraph:
    """The graph for a request or a composite graph. Raises an ExpanderError where there is none.

    `target` is a built-in target's name, the path of a target file, or such a file's JSON values.
    """
    options = DEFAULTS if precision is MixedPrecisionType.NOTSET else Options(precision.value)
    if target is not None:
        from expanders.expansion.targets import resolve

        options = options._replace(target=resolve(target))
    return expansion_of(request.dump() if isinstance(request, CompositeGraph) else request, options).graph


def get_op_expander(json_str: str) -> str | None:
    """The graph's JSON. Never raises: logs and gives None, or "" for a flat request that is declined."""
    document = None
    try:
        if not isinstance(json_str, (str, bytes)):
            raise InvalidDocument(f"a request must be a JSON string, got {type(json_str).__name__}")
        document = parse(json_str)
        return reply_to(document).decode()
    except Exception as error:
        keeps_stock_kernel = isinstance(error, Declined) and wire.is_flat(document) and not is_graph(document)
        report(error, document, level=log.INFO if keeps_stock_kernel else log.ERROR)
        return "" if keeps_stock_kernel else None


def expand_with(cell: Op, expand_info: Json) -> CompositeGraph:
    """A cell's graph for kernel info of either form, which here may lack `name` and `process`."""
    info = require_object(expand_info, "expand_info")
    enveloped = "expand_info" in info
    info = {"process": "", **require_object(info.get("expand_info", info), "expand_info"), "name": cell.name}
    groups = info.get("input_desc")
    flat = not enveloped and isinstance(groups, list) and any(isinstance(group, list) for group in groups[:1])
    return expansion_of(info if flat else {"expand_info": info}, cell=cell).graph


def expansion_of(document: Any, options: Options = DEFAULTS, cell: Op | None = None) -> Expansion:
    try:
        if cell is None and is_graph(document):
            return Expansion(None, *_expand_graph(document, options))
        cell = _validated(document, cell)
        return Expansion(*expand_request(cell, wire.read(document), options))
    except ExpanderError as error:
        _locate(error, document, options)
        raise


def reply_to(document: Any, options: Options = DEFAULTS) -> bytes:
    """The JSON of the graph that `expansion_of` gives, sooner where many requests are alike."""
    if is_graph(document):
        return expansion_of(document, options).graph.to_json().encode()
    try:
        cell = _validated(document)
        return cache.reply(cell, document, options)
    except ExpanderError as error:
        _locate(error, document, options)
        raise


def _expand_graph(document: Json, options: Options) -> tuple[CompositeGraph, list[str]]:
    from expanders.expansion.graph_source import expand_graph
    from expanders.wire.loading import load

    return expand_graph(load(document), options)


def _validated(document: Any, cell: Op | None = None) -> Op:
    """The op of a request that fits its schema. A missing or unknown name is found first."""
    cell = cell or catalogue.require(_name_in(document))
    wire.validate(document)
    return cell


def _name_in(document: Json) -> str:
    name = wire.kernel_info(document)["name"]
    return name if isinstance(name, str) else brief(name)


def _locate(error: ExpanderError, document: Any, options: Options) -> None:
    """Turns the error's subject into a JSON path, and has it name the node or the op that it is about."""
    if error.path or isinstance(error, (MissingField, UnknownOp, InvalidSetting)):
        return
    if error.origin:
        index, node = error.origin
        op = document["op_desc"][index]
        is_the_nodes = isinstance(error.subject, tuple) and isinstance(error.subject[0], str)
        error.path = wire.path_to(error.subject if is_the_nodes else None, op, f"$.op_desc[{index}]")
        error.reason, name = f"{node}: {error.reason}", op["name"]
    elif is_graph(document):
        error.path = "$"
        return
    else:
        error.path, name = wire.path_to(error.subject, document), _name_in(document)
    if options.backward and isinstance(error, Declined) and (twin := catalogue.gradient_twin(name)):
        error.reason += f"; the op {twin.name} is its gradient"


def _at(source: str, message: str) -> str:
    return f"{source}: {message}" if source else message


def report(
    error: Exception, document: Any, source: str = "", level: int = log.ERROR, batch: bool = False
) -> None:
    """Logs a failure in the original's words. In a batch, every failure also names its source."""
    if isinstance(error, (MissingField, UnknownOp)):
        log.write(level, str(error))
        if error.origin:
            source, batch = _at(source, f"$.op_desc[{error.origin[0]}]: {error.origin[1]}"), True
        if isinstance(error, UnknownOp) and error.nearest:
            log.write(level, _at(source, f"no such op; the nearest names are {', '.join(error.nearest)}"))
        elif batch:
            log.write(level, _at(source, "no graph for this request"))
        return
    if isinstance(error, InvalidDocument) or document is None:
        log.write(level, "Failed to generate graph kernel op")
    else:
        name = str(document.get("op", "main")) if is_graph(document) else _name_in(document)
        log.write(level, f"Failed to generate graph of: {cut(name).lower()}")
    if isinstance(error, MalformedJson):
        log.write(level, *_traceback(error, source))
    else:
        log.write(level, _at(source, explain(error)))


def _traceback(error: MalformedJson, source: str) -> list[str]:
    from traceback import format_tb

    frames = "".join(format_tb(error.__traceback__)).splitlines()
    return ["Traceback (most recent call last):", *frames, f"JSONDecodeError: {_at(source, str(error))}"]
