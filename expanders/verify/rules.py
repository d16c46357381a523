"""The rules that a reply keeps, beyond its schema. Each exists because MindSpore or AKG fails without it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from expanders import primitives as p
from expanders.expansion.fused import op_of
from expanders.ir import dtypes, shapes
from expanders.ir.graph import reachable
from expanders.ir.node import Node
from expanders.ir.primitive import Undeclared
from expanders.ir.registry import vm_impl_registry
from expanders.ir.signature import group_dtypes, match_operands
from expanders.primitives.reduction import Reduction
from expanders.support.errors import ExpanderError
from expanders.targets.akg import AKG
from expanders.targets.target import Target
from expanders.verify.verdicts import Finding
from expanders.wire.document import Json, flatten
from expanders.wire.graph import CompositeGraph

_MOST_SHOWN = 10
_TAGS: dict[Any, tuple[type, ...]] = {
    "str": (str,),
    "int": (int,),
    "bool": (bool,),
    "float": (float, int),
    "listInt": (int,),
    "listStr": (str,),
}


def violations(
    document: Json, graph: CompositeGraph, zero_factor_is_asked_for: bool = False, target: Target = AKG
) -> Iterator[str]:
    """`graph` is the loaded `document`."""
    if "process" not in document:
        yield "$: process must be given"
    if any(len(group) != 1 for group in document["input_desc"] or ()):
        yield "$.input_desc: inputs must stand one to a group"
    yield from _uses("$.input_desc", flatten(document["input_desc"]), graph.inputs)
    if refusal := target.objection_to_boundary(graph):
        yield f"$: {refusal.reason}"
    live, names = reachable(graph.nodes, graph.outputs), {node.name for node in graph.inputs}
    for index, (op, node) in enumerate(zip(document["op_desc"], graph.nodes)):
        path = f"$.op_desc[{index}]"
        yield from _uses(
            path, [*op["output_desc"], *flatten(op["input_desc"])], (*node.results, *node.operands)
        )
        if node not in live:
            yield f"{path}: every op must reach an output, and {node.op} does not"
        for result in node.results:
            if result.name in names:
                yield f"{path}: a tensor must be defined once, and {result.name} is not"
            names.add(result.name)
        for rule in (
            *_primitive(op, node, target),
            *_types(node),
            *_operands(node, zero_factor_is_asked_for),
        ):
            yield f"{path}: {rule}"
    yield from _uses("$.output_desc", document["output_desc"], graph.outputs)
    if any(node.primitive is None for node in graph.outputs):
        yield "$.output_desc: an output must not be an input"
    if len(set(graph.outputs)) != len(graph.outputs):
        yield "$.output_desc: an output must not be listed twice"


def findings(problems: Iterable[str]) -> list[Finding]:
    """The first few, and a count of the others."""
    lines = list(problems)
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"and {len(lines) - _MOST_SHOWN} more"]
    return list(map(Finding, lines))


def _uses(path: str, descriptions: list[Json], nodes: Any) -> Iterator[str]:
    for description, node in zip(descriptions, nodes):
        if "format" not in description:
            yield f"{path}: every tensor must have a format, and {node.name} has none"
        dtype, shape = description["data_type"].lower(), description["shape"]
        if (dtype, shape) != (node.dtype, list(node.shape)):
            yield f"{path}: {node.name} is {node.dtype}{list(node.shape)}, but is declared {dtype}{shape}"


def _primitive(op: Json, node: Node, target: Target) -> Iterator[str]:
    is_known = (
        not isinstance(node.primitive, Undeclared) or vm_impl_registry.get_override(node.op) is not None
    )
    is_taken = node.op in target.primitives if op_of(node) or not is_known else target.has(node.primitive)
    if not is_taken or op["name"] != node.op:
        yield f"{op['name']} is not a primitive that a reply may use, for target {target.name}"
    elif broken := target.limits_of(node.op).broken_by(node):
        yield f"target {target.name} takes {node.op} {broken[1]}"
    attrs = op.get("attr") or ()
    for attr in attrs:
        tag, value = attr.get("data_type"), attr.get("value")
        is_list = isinstance(value, list)
        tagged = tag in _TAGS and is_list == tag.startswith("list")
        if not (tagged and all(type(each) in _TAGS[tag] for each in (value if is_list else [value]))):
            yield f"attr {attr['name']} must be tagged as what it is: {', '.join(_TAGS)}"
    if isinstance(node.primitive, Reduction) and not {"axis", "keep_dims"} <= {
        attr["name"] for attr in attrs
    }:
        yield f"{node.op} must carry axis and keep_dims"


def _types(node: Node) -> Iterator[str]:
    primitive = node.primitive
    if primitive is None or isinstance(primitive, Undeclared):
        return
    try:
        group_dtypes(node.op, match_operands(node.op, primitive.signatures, node.operands))
        shape, dtype, _ = primitive.infer(node.operands, node.attrs)
    except ExpanderError as error:
        yield error.reason
        return
    if dtype != node.dtype or not shapes.compatible(shape, node.shape):
        true_type = f"{dtype}{list(shapes.stored(shape))}"
        yield f"{node.op} gives {true_type}, but declares {node.dtype}{list(node.shape)}"


def _operands(node: Node, zero_factor_is_asked_for: bool) -> Iterator[str]:
    for operand in node.operands:
        if operand.is_constant:
            is_number = type(operand.value) in (int, float) and dtypes.holds(operand.dtype, operand.value)
            if not is_number or operand.shape != (1,):
                yield f"constant {operand.name} must be one finite number of shape [1], and not bool"
        elif node.primitive is p.Select and _is_declared_smaller(operand, node):
            yield f"Select's operand {operand.name} must have the result's shape {list(node.shape)}"
    if node.primitive in (p.Sub, p.NotEqual) and node.operands[0] is node.operands[1]:
        yield f"AKG folds {node.op} of a tensor and itself, so it cannot carry or detect NaN"
    if multiplies_by_zero(node) and not zero_factor_is_asked_for:
        yield "AKG folds a product with 0, so it cannot carry NaN"


def multiplies_by_zero(node: Node) -> bool:
    return node.primitive is p.Mul and any(operand.value == 0 for operand in node.operands)


def _is_declared_smaller(operand: Node, node: Node) -> bool:
    """A reply need not say which of its unknown sizes are equal, so only its numbers can be held to."""
    units = [[size == 1 for size in shapes.stored(each.shape)] for each in (operand, node)]
    return units[0] != units[1] or not shapes.compatible(operand.shape, node.shape)
