"""A node in one line, as messages, diffs and `gkernel show` print it."""

from typing import Any

from expanders.ir import dtypes, formats
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.support.errors import brief
from expanders.support.log import printable

# The result's type already says these.
_EVIDENT_ATTRS = frozenset({"shape", "dst_type", "keep_dims"})


def type_text(node: Node) -> str:
    format = "" if node.format == formats.DEFAULT else f"@{node.format}"
    return (
        f"{dtypes.ABBREVIATION.get(node.dtype, node.dtype or '?')}[{','.join(map(str, node.shape))}]{format}"
    )


def typed_name(node: Node) -> str:
    return f"{node.name}: {type_text(node)}"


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
    return printable(f"{', '.join(map(typed_name, node.results))} = {call_text(node)}")


def graph_lines(graph: Graph) -> "list[str]":
    return [
        *(printable(f"{typed_name(node)} = input") for node in graph.inputs),
        *map(node_line, graph.nodes),
        printable(f"return {', '.join(node.name for node in graph.outputs)}"),
    ]
