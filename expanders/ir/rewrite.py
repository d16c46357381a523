"""The one way from a graph to another: replay its nodes in order, and let a rule replace any of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, Union

from expanders.ir.builder import Builder, current
from expanders.ir.graph import MAX_NODES, Graph, built, too_many_nodes
from expanders.ir.tensor import Tensor
from expanders.support.errors import ExpanderError

# From a node and what its operands have become, to what its results become; or None, to keep the node.
# A rule that changes a result's type must also answer for the nodes that use it.
Rule = Callable[[Tensor, "tuple[Tensor, ...]"], Union[Tensor, Sequence[Tensor], None]]


def keep(node: Tensor, operands: tuple[Tensor, ...]) -> None:
    """The rule that changes nothing."""


def rewrite(graph: Graph, rule: Rule, inputs: Sequence[Tensor] | None = None) -> Graph:
    """A new graph, on other inputs if they are given. Equal nodes are merged, and unused ones go."""
    inputs = graph.inputs if inputs is None else inputs
    with Builder() as builder:
        outputs, writes = inline(graph, inputs, rule)
    builder.writes.update((inputs[position], value) for position, value in writes.items())
    return built(builder, inputs, outputs, graph.output_formats)


def inline(
    graph: Graph, inputs: Sequence[Tensor], rule: Rule = keep
) -> tuple[list[Tensor], dict[int, Tensor]]:
    """Replays the graph into the one being built. Gives its outputs, and its writes by input position."""
    builder = current()
    became = dict(zip(graph.inputs, inputs))

    for node in graph.nodes:
        replayed = []
        for each in node.operands:
            replayed.append(became[each] if each in became else _shared(each, builder))
        operands = tuple(replayed)
        first_new = len(builder.nodes)
        try:
            if first_new > MAX_NODES:
                raise too_many_nodes()
            replacement = rule(node, operands)
        except ExpanderError as error:
            error.origin = error.origin or node.origin
            raise
        if replacement is None:
            replacement = node.primitive.copy(node, operands).results
        if isinstance(replacement, Tensor):
            became[node], replacement = replacement, (replacement,)
        else:
            became.update(zip(node.results, replacement))
        if node.origin:
            _hand_on(node, replacement, builder.nodes[first_new:])
    outputs = [became.get(node, node) for node in graph.outputs]
    if not graph.writes:
        return outputs, {}
    positions = {node: position for position, node in enumerate(graph.inputs)}
    return outputs, {positions[target]: became.get(value, value) for target, value in graph.writes.items()}


def _shared(constant: Tensor, builder: Builder) -> Tensor:
    is_plain = not constant.shape and constant.is_constant
    return builder.known.setdefault((constant.dtype, constant.value), constant) if is_plain else constant


def _hand_on(node: Tensor, results: Sequence[Tensor], new_nodes: Sequence[Tensor]) -> None:
    for new in new_nodes:
        new.origin = new.origin or node.origin
    for old, new in zip(node.results, results):
        if new.primitive is not None and not new.name:
            new.name = old.name
