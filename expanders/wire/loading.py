"""Graph JSON, ours or anyone's, read into nodes. Declared types are taken as they stand."""

from __future__ import annotations

from typing import Any

from expanders import primitives as p
from expanders.ir import dtypes, formats, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Primitive, Undeclared, add_results
from expanders.ir.signature import Kind, match_operands
from expanders.ir.tensor import Tensor
from expanders.support.errors import ExpanderError, InvalidGraph, brief, cut
from expanders.wire import schema
from expanders.wire.document import Json, flatten, require_object
from expanders.wire.graph import CompositeGraph

_BODY = ("input_desc", "op_desc", "output_desc")


def load(document: Any) -> CompositeGraph:
    schema.validate("graph", require_object(document, "a graph"), InvalidGraph)
    known: dict[str, Tensor] = {}
    inputs, nodes = [], []
    spellings = {name.lower(): name for name in Primitive.names() if name != p.Fill.name}
    path = "$.input_desc"
    try:
        for description in flatten(document["input_desc"]):
            node = _node(description)
            if known.setdefault(node.name, node) is not node:
                raise InvalidGraph(f"each input must have its own name, got {brief(node.name)} twice")
            inputs.append(node)
        for index, op in enumerate(document["op_desc"]):
            path = f"$.op_desc[{index}]"
            node = _read_op(op, spellings.get(op["name"].lower()), known)
            node.origin = index, f"{cut(op['name'])} {brief(node.name)}"
            known.update((result.name, result) for result in node.results)
            nodes.append(node)
        path = "$.output_desc"
        outputs = [_earlier(description, known) for description in document["output_desc"]]
    except ExpanderError as error:
        raise InvalidGraph(error.reason, path=path) from None
    header = {key: None if key in _BODY else value for key, value in document.items()}
    graph = Graph(inputs, nodes, outputs)
    return CompositeGraph(graph, document.get("op", ""), document.get("process", ""), header)


def _node(description: Json) -> Tensor:
    node = Tensor(
        shapes.named(shapes.within_limits(shapes.stored(tuple(map(int, description["shape"]))))),
        description["data_type"].lower(),
        formats.canonical(description.get("format") or formats.DEFAULT),
    )
    node.name = description["tensor_name"]
    return node


def _earlier(description: Json, known: dict[str, Tensor]) -> Tensor:
    name = description["tensor_name"]
    if name not in known:
        raise InvalidGraph(f"tensor {brief(name)} must be an input or the result of an earlier op")
    return known[name]


def _operand(description: Json, known: dict[str, Tensor]) -> Tensor:
    if description.get("value") is None:
        return _earlier(description, known)
    constant = _node(description)
    constant.value = description["value"]
    return constant


def _read_op(op: Json, primitive_name: str | None, known: dict[str, Tensor]) -> Tensor:
    node, *others = map(_node, op["output_desc"])
    operands = [_operand(description, known) for description in flatten(op["input_desc"])]
    node.notes = {
        attr["name"]: attr["value"] for attr in op.get("attr") or () if attr.get("value") is not None
    }
    primitive = Primitive.named(primitive_name) if primitive_name else None
    if primitive is None or _means_the_fused_op(primitive, node, operands):
        primitive = Undeclared(op["name"])
    elif others:
        raise InvalidGraph(f"primitive {brief(op['name'])} must have one result, got {len(others) + 1}")
    add_results(node, others)
    for result, declared in zip(node.further_results, others):
        result.name = declared.name
    node.primitive, attrs = primitive, dict(node.notes)
    keywords = [name for name, _, _ in primitive.keywords]
    if keywords:
        _complete_attrs(node, keywords, operands, attrs)
    match_operands(primitive.name, primitive.signatures, operands)
    # A built-in primitive's other attrs are notes that a compiler has left.
    node.attrs = primitive.declared_attrs(attrs) if primitive.is_builtin else primitive.bind(attrs)
    node.operands = tuple(operands)
    return node


def _means_the_fused_op(primitive: Primitive, node: Node, operands: list[Tensor]) -> bool:
    """Gather and Conv2D each name a primitive, and an op that can do more."""
    attrs = node.notes
    if primitive is p.Gather:
        return bool(attrs.get("batch_dims")) or len(operands) > 3
    if primitive is not p.Conv2D or not operands:
        return False
    padding = attrs.get("pad_list")
    is_plain = not (any(padding) if isinstance(padding, list) else padding) and len(operands) == 2
    is_plain = is_plain and attrs.get("group", 1) == attrs.get("groups", 1) == 1
    is_channels_first = "NCHW" in (operands[0].format, attrs.get("format"), attrs.get("data_format"))
    if not is_plain or is_channels_first or "dst_type" in attrs:
        return not is_plain or is_channels_first
    # Nothing says which it is but the shapes, and the op's usual layout is NCHW by OIHW.
    x, weight = (each.shape for each in operands)
    return x[1:2] == weight[1:2] and node.shape[1:2] == weight[:1]


def _complete_attrs(node: Node, keywords: list[str], operands: list[Tensor], attrs: Attrs) -> None:
    """Later MindSpore releases pass attrs as constant operands, or leave them to the result's type."""
    if node.primitive is p.Tile and "dims" in attrs:
        attrs.setdefault("multiples", node.notes.pop("dims"))
    kinds = [signature.kind for signature in node.primitive.signatures]
    if Kind.VARIADIC not in kinds:
        count = kinds.count(Kind.POSITIONAL)
        if node.op == "OneHot" and len(operands) > count:
            operands.insert(count, operands.pop(1))
        extra = operands[count:]
        if len(extra) <= len(keywords) and all(operand.is_constant for operand in extra):
            attrs.update({name: operand.value for name, operand in zip(keywords, extra)})
            del operands[count:]
    elif node.primitive is p.Concat and "axis" not in attrs and operands[1:] and _is_axis(operands[-1]):
        attrs["axis"] = operands.pop().value
    if "dst_type" in keywords and not isinstance(attrs.get("dst_type"), str):
        attrs["dst_type"] = node.dtype
    if "shape" in keywords:
        attrs.setdefault("shape", node.shape)


def _is_axis(operand: Node) -> bool:
    return operand.is_constant and operand.dtype in dtypes.INTEGERS and shapes.is_scalar(operand.shape)
