"""A composite graph as text."""

from expanders.ir.text import graph_lines
from expanders.support.log import printable
from expanders.wire.graph import CompositeGraph


def lines(graph: CompositeGraph) -> "list[str]":
    heading = f"graph {graph.op} for {graph.process}" if graph.process else f"graph {graph.op}"
    return [printable(heading), *graph_lines(graph)]
