"""A graph as one line a node."""

from typing import Any

from expanders.ir import dtypes, formats
from expanders.ir.node import Node
from expanders.support.errors import brief
from expanders.support.log import printable
from expanders.wire.graph import CompositeGraph

# The result's type already says these.
_EVIDENT_ATTRS = frozenset({"shape", "dst_type", "keep_dims"})


def type_text(node: Node) -> str:
    format = "" if node.format == formats.DEFAULT else f"@{node.format}"
    return f"{dtypes.ABBREVIATION[node.dtype]}[{','.join(map(str, node.shape))}]{format}"


def value_text(value: Any) -> str:
    if isinstance(value, tuple) and all(type(each) is int for each in value):
        return f"[{','.join(map(str, value))}]"
    return value if isinstance(value, str) and value.isidentifier() else brief(value)


def call_text(node: Node) -> str:
    evident = _EVIDENT_ATTRS if node.primitive and node.primitive.is_builtin else ()
    operands = [value_text(each.value) if each.is_constant else each.name for each in node.operands]
    attrs = [f"{name}={value_text(value)}" for name, value in node.attrs.items() if name not in evident]
    return f"{node.op}({', '.join(operands + attrs)})"


def node_line(node: Node) -> str:
    return printable(f"{node.name}: {type_text(node)} = {call_text(node)}")


def lines(graph: CompositeGraph) -> "list[str]":
    return [
        printable(f"graph {graph.op} for {graph.process}" if graph.process else f"graph {graph.op}"),
        *(printable(f"{node.name}: {type_text(node)} = input") for node in graph.inputs),
        *map(node_line, graph.nodes),
        printable(f"return {', '.join(node.name for node in graph.outputs)}"),
    ]
