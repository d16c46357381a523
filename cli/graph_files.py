"""A file that may hold a graph, or a request that stands for its expansion."""

from typing import Any, NamedTuple, Optional

from expanders.expansion.call import Call
from expanders.wire.document import MAX_GRAPH_BYTES, parse, require_object
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load

from . import streams
from .loading import about, expand_file


class GraphFile(NamedTuple):
    document: Any
    graph: CompositeGraph
    # Only a request says which op a graph is.
    call: Optional[Call]


def read_graph(path: str) -> GraphFile:
    with about(path):
        data = streams.read(path, MAX_GRAPH_BYTES)
        document, call = require_object(parse(data, MAX_GRAPH_BYTES), "a graph or a request"), None
        if "op_desc" not in document and ("expand_info" in document or "name" in document):
            call, graph = expand_file(path, data=data)
            document = graph.dump()
        return GraphFile(document, load(document), call)
