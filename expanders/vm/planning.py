"""What is settled before a graph runs: each node's function, its true shape, and the peak of memory."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Callable, NamedTuple

from expanders.expansion import catalogue
from expanders.expansion.call import bind
from expanders.expansion.pipeline import expand_call
from expanders.ir import shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Node, TensorType
from expanders.ir.primitive import Undeclared
from expanders.ir.primitives import Write
from expanders.ir.registry import get_vm_impl_fn, vm_impl_registry
from expanders.ir.shapes import Shape
from expanders.support.errors import ExpanderError, InvalidGraph, brief
from expanders.vm import memory
from expanders.wire.request import Request


class Step(NamedTuple):
    node: Node
    function: Callable[..., Any]
    shape: Shape
    # The operands that no later step reads.
    last_uses: list[Node]


class Plan(NamedTuple):
    graph: Graph
    input_shapes: Sequence[Shape]
    output_shapes: Sequence[Shape]
    steps: list[Step]
    peak_bytes: int


def plan(graph: Graph, input_shapes: Sequence[Shape]) -> Plan:
    """Shapes are inferred, not believed, so a graph that understates one cannot exhaust the memory."""
    sized = {node: _resized(node, shape) for node, shape in zip(graph.inputs, input_shapes)}
    last_reader = {operand: node for node in graph.nodes for operand in node.operands}
    for kept in (*graph.inputs, *graph.outputs):
        last_reader.pop(kept, None)
    live = peak = sum(memory.size_of(node.shape, node.dtype) for node in sized.values())
    steps = []
    for index, node in enumerate(graph.nodes):
        try:
            operands = [sized.get(operand) or _checked_constant(operand) for operand in node.operands]
            function, shape = _function(node), _shape(node, operands)
        except ExpanderError as error:
            raise InvalidGraph(error.reason, path=f"$.op_desc[{index}]") from None
        sized[node] = _resized(node, shape)
        live += memory.size_of(shape, node.dtype)
        # A kernel may work in float64.
        peak = max(peak, live + memory.as_doubles([shape, *(operand.shape for operand in operands)]))
        last_uses = [each for each in set(node.operands) if last_reader.get(each) is node and each in sized]
        # A written value is kept until the run ends.
        if not isinstance(node.primitive, Write):
            live -= sum(memory.size_of(sized[each].shape, each.dtype) for each in last_uses)
        steps.append(Step(node, function, shape, last_uses))
    return Plan(graph, input_shapes, [sized[node].shape for node in graph.outputs], steps, peak)


def _resized(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else Node(shape, node.dtype, node.format)


def _checked_constant(node: Node) -> Node:
    fills = not isinstance(node.value, list) or len(node.value) == prod(node.shape)
    if not (shapes.is_static(node.shape) and fills):
        raise InvalidGraph(f"constant {brief(node.name)} must fill its shape {list(node.shape)}")
    return node


def _function(node: Node) -> Callable[..., Any]:
    assert node.primitive is not None
    function = get_vm_impl_fn(node.primitive.with_attrs(node.attrs))
    if function is None:
        raise InvalidGraph(f"unknown primitive {brief(node.op)}: no vm implementation is registered for it")
    return function


def _shape(node: Node, operands: Sequence[Node]) -> Shape:
    assert node.primitive is not None
    if not isinstance(node.primitive, Undeclared):
        inferred = node.primitive.infer(operands, node.attrs)[0]
    elif (cell := catalogue.find(node.op.lower())) and not vm_impl_registry.get_override(node.primitive):
        # A fused op runs as its definition, and its expansion knows the shape.
        types = [TensorType(operand.shape, operand.dtype) for operand in operands]
        attrs = {name.lower(): value for name, value in node.attrs.items()}
        inferred = (
            expand_call(bind(cell, Request(node.op, "", True, types, None, attrs), None)).outputs[0].shape
        )
    elif shapes.is_static(node.shape):
        inferred = node.shape
    else:
        raise InvalidGraph(f"primitive {brief(node.op)} is not declared, so its result's shape must be")
    inferred = shapes.stored(inferred)
    if shapes.compatible(inferred, node.shape):
        return shapes.within_limits(inferred)
    # Some producers drop or add axes of size 1, which moves no element.
    if shapes.without_units(inferred) == shapes.without_units(node.shape):
        return node.shape
    raise InvalidGraph(f"{node.op} gives shape {list(inferred)}, but declares {list(node.shape)}")
