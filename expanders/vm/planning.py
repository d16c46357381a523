"""What is settled before a graph runs: each node's function, its true shape, and the peak of memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, Callable, NamedTuple

import numpy as np

from expanders.expansion.fused import op_of
from expanders.ir import shapes
from expanders.ir.arrays import Array
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Undeclared
from expanders.ir.registry import get_vm_impl_fn
from expanders.ir.shapes import Shape
from expanders.primitives.writes import WRITES
from expanders.support.errors import ExpanderError, InvalidGraph, brief
from expanders.vm import memory
from expanders.vm.definitions import FusedStep

_RESHAPING = ("Reshape", "BroadcastTo")


class Step(NamedTuple):
    node: Node
    # A FusedStep gives an Outcome; any other function gives the node's one result, or a tuple.
    function: Callable[..., Any]
    # One for each result.
    shapes: Sequence[Shape]
    # The operands that no later step reads.
    last_uses: Sequence[Node]


class Plan(NamedTuple):
    graph: Graph
    input_shapes: Sequence[Shape]
    output_shapes: Sequence[Shape]
    steps: list[Step]
    peak_bytes: int


def plan(graph: Graph, input_shapes: Sequence[Shape]) -> Plan:
    """Shapes are inferred, not believed, so a graph that understates one cannot exhaust the memory."""
    process = getattr(graph, "process", "")
    sized: dict[Node, Node] = {node: _resized(node, shape) for node, shape in zip(graph.inputs, input_shapes)}
    last_reader: dict[Node, Node] = {operand: node for node in graph.nodes for operand in node.operands}
    for kept in (*graph.inputs, *graph.outputs):
        last_reader.pop(kept, None)
    live = peak = sum(memory.size_of(node.shape, node.dtype) for node in sized.values())
    steps = []
    for index, node in enumerate(graph.nodes):
        try:
            operands = [sized[x] if x in sized else _checked_constant(x) for x in node.operands]
            function, inferred = _function_and_shapes(node, operands, process)
            found = [_as_declared(node.op, *pair) for pair in zip(inferred, node.results)]
        except ExpanderError as error:
            raise InvalidGraph(error.reason, path=f"$.op_desc[{index}]") from None
        for result, shape in zip(node.results, found):
            sized[result] = _resized(result, shape)
            live += memory.size_of(shape, result.dtype)
        # A kernel may work in float64.
        peak = max(peak, live + memory.as_doubles([*found, *(operand.shape for operand in operands)]))
        last_uses = [each for each in set(node.operands) if last_reader.get(each) is node and each in sized]
        # A written value is kept until the run ends.
        if node.primitive not in WRITES:
            live -= sum(memory.size_of(sized[each].shape, each.dtype) for each in last_uses)
        steps.append(Step(node, function, found, last_uses))
    return Plan(graph, input_shapes, [sized[node].shape for node in graph.outputs], steps, peak)


def _resized(node: Node, shape: Shape) -> Node:
    return node if node.shape is shape else Node(shape, node.dtype, node.format)


def _checked_constant(node: Node) -> Node:
    fills = not isinstance(node.value, list) or len(node.value) == prod(node.shape)
    if not (shapes.is_static(node.shape) and fills):
        raise InvalidGraph(f"constant {brief(node.name)} must fill its shape {list(node.shape)}")
    return node


def _function_and_shapes(
    node: Node, operands: Sequence[Node], process: str
) -> tuple[Callable[..., Any], Sequence[Shape]]:
    primitive = node.primitive
    if cell := op_of(node):
        step = FusedStep(node, cell, [operand.shape for operand in operands], process)
        return step, step.shapes
    function = get_vm_impl_fn(primitive.with_attrs(node.attrs))
    if function is None:
        raise InvalidGraph(f"unknown primitive {brief(node.op)}: no vm implementation is registered for it")
    if not isinstance(primitive, Undeclared):
        return function, [primitive.infer(operands, node.attrs)[0]]
    if not all(shapes.is_static(result.shape) for result in node.results):
        raise InvalidGraph(f"primitive {brief(node.op)} is not declared, so its result's shape must be")
    return function, [result.shape for result in node.results]


def _as_declared(op: str, inferred: Shape, result: Node) -> Shape:
    inferred = shapes.stored(inferred)
    if shapes.compatible(inferred, result.shape):
        return shapes.within_limits(inferred)
    # Some producers drop or add axes of size 1, which moves no element.
    if shapes.without_units(inferred) == shapes.without_units(result.shape):
        return result.shape
    raise InvalidGraph(f"{op} gives shape {list(inferred)}, but declares {list(result.shape)}")


def on_vectors(planned: Plan, length: int) -> Plan | None:
    """The plan of an elementwise graph for inputs of this length; None if a step depends on its shape."""
    if not all(map(is_elementwise, planned.steps)):
        return None
    steps = [
        step._replace(function=partial(_on_vector, step, length), shapes=[(length,)])
        for step in planned.steps
    ]
    return planned._replace(steps=steps)


def is_elementwise(step: Step) -> bool:
    """A plugin's primitive does not say, and is taken to be so unless it has an attr, such as an axis."""
    node = step.node
    if isinstance(step.function, FusedStep) or any(np.size(each.value) > 1 for each in node.operands):
        return False
    primitive = node.primitive
    return bool(primitive.elementwise or node.op in _RESHAPING if primitive.is_builtin else not node.attrs)


def _on_vector(step: Step, length: int, *operands: Array) -> Array:
    flat = [operand.ravel() for operand in operands]
    return np.broadcast_to(flat[0] if step.node.op in _RESHAPING else step.function(*flat), length)
