"""Files named on the command line, as expansions or graphs. A failure is logged and ends the command."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Optional

import click

from expanders.expansion.dispatch import Expansion, expansion_of, report
from expanders.expansion.options import DEFAULTS, Options
from expanders.support import log
from expanders.support.errors import ExpanderError, InvalidDocument, status_of
from expanders.wire.document import MAX_GRAPH_BYTES, MAX_REQUEST_BYTES, MIB, parse_request_or_graph

from . import streams

OTHER_FORMATS = {
    ".ort": "this is a model in onnxruntime's .ort format; give the .onnx that it was made from",
    **dict.fromkeys(
        (".onnxtxt", ".onnxtext", ".onnxjson", ".textproto", ".pbtxt", ".prototxt"),
        "this is a model in a text format; save it as a binary .onnx",
    ),
}


@contextmanager
def about(path: str) -> Iterator[None]:
    """Logs an error under the name of the file that it concerns."""
    try:
        yield
    except ExpanderError as error:
        log.write(log.ERROR, f"{streams.source_name(path)}: {error}")
        raise click.exceptions.Exit(error.exit_status) from None


def is_model(path: str) -> bool:
    """By its name. A model in another of ONNX's formats is refused."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in OTHER_FORMATS:
        log.write(log.ERROR, f"{path}: {OTHER_FORMATS[suffix]}")
        raise click.exceptions.Exit(1)
    return suffix == ".onnx"


def read_input(path: str) -> bytes:
    try:
        return streams.read(path, MAX_GRAPH_BYTES)
    except InvalidDocument as error:
        other = f"the size limit of {MAX_REQUEST_BYTES // MIB} MiB for a request"
        raise InvalidDocument(f"{error} for a graph, and {other}") from None


def expand_file(
    path: str,
    options: Options = DEFAULTS,
    batch: bool = False,
    data: Optional[bytes] = None,
) -> Expansion:
    """`data` is the file's content, where that has been read already."""
    source = streams.source_name(path)
    document: Any = None
    try:
        document = parse_request_or_graph(read_input(path) if data is None else data)
        return expansion_of(document, options)
    except Exception as error:
        report(error, document, source, batch=batch)
        raise click.exceptions.Exit(status_of(error)) from None
