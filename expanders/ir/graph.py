"""A graph's structure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from expanders.ir.builder import AnyNode, Builder
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined

# No graph that we make has more nodes. A network of a hundred layers has a tenth of this on a small target.
MAX_NODES = 500_000


def too_many_nodes() -> Declined:
    return Declined(f"the result would be past the limit of {MAX_NODES:,} nodes")


class Graph:
    """Inputs, the primitives' nodes in dependency order, outputs, and each written input's new value."""

    __slots__ = ("inputs", "nodes", "output_formats", "outputs", "writes")

    def __init__(
        self,
        inputs: Sequence[Tensor],
        nodes: Sequence[Tensor],
        outputs: Sequence[Tensor],
        writes: dict[Tensor, Tensor] | None = None,
        output_formats: Sequence[str] | None = None,
    ) -> None:
        self.inputs = inputs
        self.nodes = nodes
        self.outputs = outputs
        self.writes = writes or {}
        # The formats that the outputs are to be declared in, where their nodes' own will not do.
        self.output_formats = output_formats

    @property
    def output_types(self) -> list[TensorType]:
        formats = self.output_formats or [node.format for node in self.outputs]
        return [TensorType(node.shape, node.dtype, format) for node, format in zip(self.outputs, formats)]


def built(
    builder: Builder,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    output_formats: Sequence[str] | None = None,
) -> Graph:
    """The builder's graph, without the nodes that nothing needs."""
    used = [*outputs, *builder.writes.values()]
    for node in builder.nodes:
        used += node.operands
    # Usually every node has a use, and in a graph without circles it then reaches an output.
    if set(used).issuperset(builder.nodes):
        return Graph(inputs, builder.nodes, outputs, builder.writes, output_formats)
    live = {*outputs, *builder.writes.values()}
    nodes = []
    for node in reversed(builder.nodes):
        if node in live or node.primitive.has_effect or not live.isdisjoint(node.further_results):
            live.update(node.operands)
            nodes.append(node)
    nodes.reverse()
    return Graph(inputs, nodes, outputs, builder.writes, output_formats)


def postponed(graph: Graph, sources: Iterable[Tensor]) -> tuple[Graph, set[Tensor]]:
    """The graph with the sources, and all that depends on them, after its other nodes; and those nodes."""
    late = set(sources)
    first, last = [], []
    for node in graph.nodes:
        if node in late or not late.isdisjoint(node.operands):
            late.add(node)
            last.append(node)
        else:
            first.append(node)
    return Graph(graph.inputs, first + last, graph.outputs, graph.writes, graph.output_formats), late


def reachable(nodes: Sequence[AnyNode], roots: Iterable[AnyNode]) -> set[AnyNode]:
    """The roots and all that they depend on, given the nodes in dependency order."""
    live = set(roots)
    for node in reversed(nodes):
        if node in live or not live.isdisjoint(node.further_results):
            live.update((node, *node.operands))
    return live
