"""Steps of a graph that round to half precision where they should have been widened."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from expanders.ir import dtypes, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Node

# For the interpreter's `computed_as`.
WIDENED = dict.fromkeys(dtypes.HALVES, "float32")
_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D")


def half_accumulations(graph: Graph) -> Iterator[Node]:
    """A compiler rounds these at every element. The interpreter rounds once, so no run would show it."""
    for node in graph.nodes:
        if node.op in ("ReduceSum", "ReduceProd") and node.dtype in dtypes.HALVES:
            before, after = node.operands[0].shape, node.shape
            if not shapes.is_static(before) or prod(before) > 2 * prod(after):
                yield node


def early_roundings(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """Each step that rounds to half precision, with a later one that computes on its result."""
    origins: dict[Node, Node] = {}
    for node in graph.nodes:
        inherited = [origins[operand] for operand in node.operands if operand in origins]
        if inherited and (node.primitive.only_moves_data or node.op in ("Cast", "Assign", "InplaceAssign")):
            origins[node] = inherited[0]
            continue
        yield from ((origin, node) for origin in inherited)
        is_exact = not node.primitive.rounds or (node.op == "Cast" and node.operands[0].dtype == "bool")
        if node.dtype in dtypes.HALVES and not is_exact:
            origins[node] = node


def product_operand_dtype(graph: Graph) -> str | None:
    """The half type that values are rounded to for a matrix unit, if any are."""
    return next((origin.dtype for origin, user in early_roundings(graph) if user.op in _PRODUCTS), None)


def describe(node: Node, verb: str) -> str:
    """Of a node that was loaded."""
    assert node.origin is not None
    return f"$.op_desc[{node.origin[0]}]: {node.op} {verb} {node.dtype}, and must be widened to float32"


def narrow_step(graph: Graph, allowed: bool) -> str:
    """Describes the first step that rounds too early; empty if none does, or if that is allowed."""
    origin = None if allowed else next((origin for origin, _ in early_roundings(graph)), None)
    return "" if origin is None else describe(origin, "rounds to")
