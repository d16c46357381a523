"""Steps of a graph that round to half precision where they should have been widened."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod

import numpy as np

from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, over
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan

# For the interpreter's `computed_as`.
WIDENED = dict.fromkeys(dtypes.HALVES, "float32")
_PRODUCTS = ("MatMul", "BatchMatMul", "Conv2D")


def half_accumulations(graph: Graph) -> list[Node]:
    """A compiler rounds these at every element. The interpreter rounds once, so no run would show it."""

    def has_many_terms(node: Node) -> bool:
        before, after = node.operands[0].shape, node.shape
        return not shapes.is_static(before) or prod(before) > 2 * prod(after)

    reductions = (node for node in graph.nodes if node.op in ("ReduceSum", "ReduceProd"))
    return [node for node in reductions if node.dtype in dtypes.HALVES and has_many_terms(node)]


def inexact_accumulation(planned: Plan, trials: Iterable[Sequence[Array]]) -> Node | None:
    """The first of those that can round. A sum that picks one term out of zeros, as a lookup does, cannot."""
    suspects = half_accumulations(planned.graph)
    terms: dict[Node, Array] = dict.fromkeys([node.operands[0] for node in suspects], np.ones(0))

    def keep(node: Node, value: Array) -> Array:
        if node in terms:
            terms[node] = value
        return value

    for inputs in trials if suspects else ():
        execute(planned, inputs, observe=keep)
        for node in suspects:
            if node.op != "ReduceSum" or node.operands[0].primitive is None:
                return node
            if np.max(np.count_nonzero(terms[node.operands[0]], over(node.attrs["axis"]))) > 1:
                return node
    return None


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
