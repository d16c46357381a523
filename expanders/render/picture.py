"""A graph as DOT, and through Graphviz as SVG or PNG."""

import re
from collections.abc import Sequence
from typing import Optional

import graphviz

from expanders.ir.text import call_text, typed_name
from expanders.primitives.reduction import Reduction
from expanders.support.errors import ExpanderError
from expanders.support.log import printable
from expanders.wire.graph import CompositeGraph

# Laying out takes more than linear time, and nobody can read a larger picture.
MAX_DRAWN_NODES = 2000

_INPUT = {"shape": "ellipse", "fillcolor": "#cfe3f7"}
_STEP = {"shape": "box", "fillcolor": "#f4f4f4"}
_REDUCTION = {"shape": "hexagon", "fillcolor": "#fbdcb0", "margin": "0"}
_OUTPUT = {"shape": "ellipse", "fillcolor": "#cdebc5", "peripheries": "2"}
_GROUP = {"style": "rounded", "color": "#999999", "fontname": "Helvetica", "fontsize": "11", "labeljust": "l"}

# For each node, the position and the title of the source graph's node that it came from.
Origins = Sequence[Optional["tuple[int, str]"]]


def _label(*lines: str) -> str:
    # Graphviz reads backslashes, entities and enclosing <> as markup.
    plain = (re.sub(r"&(?=#?\w+;)", "&amp;", printable(line).replace("\\", "\\\\")) for line in lines)
    return str(graphviz.nohtml("\\n".join(plain)))


def dot(graph: CompositeGraph, origins: Origins = ()) -> str:
    drawing = graphviz.Digraph(
        graph_attr={"ranksep": "0.25", "nodesep": "0.3"},
        node_attr={"style": "filled", "fontname": "Helvetica", "fontsize": "11", "color": "#555555"},
        edge_attr={"color": "#555555", "arrowsize": "0.7", "fontname": "Helvetica", "fontsize": "9"},
    )
    # Names come from users, so they appear only in labels.
    ids = {x: f"n{index}" for index, node in enumerate((*graph.inputs, *graph.nodes)) for x in node.results}
    # An edge from a node with several results says which one it carries.
    labels = {x: _label(x.name) for node in graph.nodes if node.further_results for x in node.results}
    for position, node in enumerate(graph.inputs):
        drawing.node(ids[node], _label(f"input {position}", typed_name(node)), **_INPUT)
    for node in graph.nodes:
        style = _REDUCTION if isinstance(node.primitive, Reduction) else _STEP
        drawing.node(ids[node], _label(call_text(node), *map(typed_name, node.results)), **style)
        for operand in dict.fromkeys(node.operands):
            if operand in ids:
                drawing.edge(ids[operand], ids[node], labels.get(operand))
    groups: dict[tuple[int, str], list[str]] = {}
    for node, origin in zip(graph.nodes, origins):
        if origin:
            groups.setdefault(origin, []).append(ids[node])
    # A node that has stayed as it was needs no frame.
    framed = [(title, members) for (_, title), members in groups.items() if len(members) > 1]
    for index, (title, members) in enumerate(framed):
        with drawing.subgraph(
            name=f"cluster_{index}", graph_attr={"label": _label(title), **_GROUP}
        ) as group:
            for member in members:
                group.node(member)
    for position, node in enumerate(graph.outputs):
        drawing.node(f"out{position}", _label(f"output {position}"), **_OUTPUT)
        drawing.edge(ids[node], f"out{position}", labels.get(node))
    return str(drawing.source)


def draw(graph: CompositeGraph, format: str, origins: Origins = ()) -> bytes:
    if len(graph.nodes) + len(graph.inputs) > MAX_DRAWN_NODES:
        raise ExpanderError(
            f"the graph is past the limit of {MAX_DRAWN_NODES} nodes in a picture; use --format dot"
        )
    try:
        return bytes(graphviz.pipe("dot", format, dot(graph, origins).encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        raise ExpanderError(
            f"--format {format} needs Graphviz, and its `dot` is not on PATH; install it or use --format dot"
        ) from None
    except graphviz.CalledProcessError as error:
        raise ExpanderError(f"Graphviz failed: {error.stderr.decode(errors='replace').strip()}") from None
