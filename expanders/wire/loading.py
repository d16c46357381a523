"""Graph JSON, ours or anyone's, read into nodes. Declared types are taken as they stand."""

from __future__ import annotations

from typing import Any

from expanders.ir import formats, shapes
from expanders.ir.foreign import FOREIGN
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Primitive
from expanders.ir.signature import Kind, match_operands
from expanders.support.errors import ExpanderError, InvalidGraph, brief
from expanders.wire import schema
from expanders.wire.document import Json, flatten, require_object
from expanders.wire.graph import CompositeGraph


def load(document: Any) -> CompositeGraph:
    schema.validate("graph", require_object(document, "a graph"), InvalidGraph)
    known: dict[str, Node] = {}
    inputs, nodes = [], []
    path = "$.input_desc"
    try:
        for description in flatten(document["input_desc"]):
            node = _node(description)
            if known.setdefault(node.name, node) is not node:
                raise InvalidGraph(f"each input must have its own name, got {brief(node.name)} twice")
            inputs.append(node)
        for index, op in enumerate(document["op_desc"]):
            path = f"$.op_desc[{index}]"
            node = _read_op(op, known)
            known[node.name] = node
            nodes.append(node)
        path = "$.output_desc"
        outputs = [_earlier(description, known) for description in document["output_desc"]]
    except ExpanderError as error:
        raise InvalidGraph(error.reason, path=path) from None
    return CompositeGraph(Graph(inputs, nodes, outputs), document.get("op", ""), document.get("process", ""))


def _node(description: Json) -> Node:
    return Node(
        shapes.within_limits(shapes.stored(tuple(map(int, description["shape"])))),
        description["data_type"].lower(),
        formats.canonical(description.get("format") or formats.DEFAULT),
        name=description["tensor_name"],
    )


def _earlier(description: Json, known: dict[str, Node]) -> Node:
    name = description["tensor_name"]
    if name not in known:
        raise InvalidGraph(f"tensor {brief(name)} must be an input or the result of an earlier op")
    return known[name]


def _operand(description: Json, known: dict[str, Node]) -> Node:
    if description.get("value") is None:
        return _earlier(description, known)
    constant = _node(description)
    constant.value = description["value"]
    return constant


def _primitive(name: str) -> Primitive:
    if name not in Primitive.declared:
        name = next((each for each in Primitive.declared if each.lower() == name.lower()), name)
    return FOREIGN.get(name) or Primitive.named(name)


def _read_op(op: Json, known: dict[str, Node]) -> Node:
    if len(op["output_desc"]) != 1:
        raise InvalidGraph(
            f"primitive {brief(op['name'])} must have one result, got {len(op['output_desc'])}"
        )
    node = _node(op["output_desc"][0])
    node.primitive = primitive = _primitive(op["name"])
    operands = [_operand(description, known) for description in flatten(op["input_desc"])]
    attrs = {attr["name"]: attr["value"] for attr in op.get("attr") or () if attr.get("value") is not None}
    keywords = [signature.name for signature in primitive.signatures if signature.kind is Kind.KEYWORD]
    if keywords:
        _complete_attrs(node, keywords, operands, attrs)
    if primitive.is_builtin:
        # Compilers leave their own notes among the attrs.
        attrs = {name: attrs[name] for name in keywords if name in attrs}
    match_operands(primitive.name, primitive.signatures, operands)
    node.operands, node.attrs = tuple(operands), primitive.bind(attrs)
    return node


def _complete_attrs(node: Node, keywords: list[str], operands: list[Node], attrs: Attrs) -> None:
    """Later MindSpore releases pass attrs as constant operands, or leave them to the result's type."""
    assert node.primitive is not None
    kinds = [signature.kind for signature in node.primitive.signatures]
    if Kind.VARIADIC not in kinds:
        count = kinds.count(Kind.POSITIONAL)
        if node.op == "OneHot" and len(operands) > count:
            operands.insert(count, operands.pop(1))
        extra = operands[count:]
        if len(extra) <= len(keywords) and all(operand.is_constant for operand in extra):
            attrs.update({name: operand.value for name, operand in zip(keywords, extra)})
            del operands[count:]
    if "dst_type" in keywords and not isinstance(attrs.get("dst_type"), str):
        attrs["dst_type"] = node.dtype
    if "shape" in keywords:
        attrs.setdefault("shape", node.shape)
