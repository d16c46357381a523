"""A graph's structure."""

from collections.abc import Iterable, Sequence

from expanders.ir.node import Node


class Graph:
    """Inputs, the primitives' nodes in dependency order, and outputs."""

    __slots__ = ("inputs", "nodes", "outputs")

    def __init__(self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs = inputs
        self.nodes = nodes
        self.outputs = outputs


def reachable(nodes: Sequence[Node], roots: Iterable[Node]) -> "set[Node]":
    """The roots and all that they depend on, given the nodes in dependency order."""
    live = set(roots)
    for node in reversed(nodes):
        if node in live:
            live.update(node.operands)
    return live
