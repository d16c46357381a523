"""Graph JSON, ours or anyone's, read into nodes. Declared types are taken as they stand."""

from __future__ import annotations

from functools import cache
from typing import Any

from expanders import primitives as p
from expanders.ir import dtypes, formats, shapes
from expanders.ir.graph import Graph
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Primitive, Undeclared, add_results
from expanders.ir.signature import Kind, match_operands
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined, ExpanderError, InvalidGraph, brief, cut
from expanders.wire import schema
from expanders.wire.attrs import ABSENT, ANY, Inputs, OneOf, as_switch, check_undeclared, synonyms
from expanders.wire.document import Json, flatten, require_object
from expanders.wire.graph import CompositeGraph
from expanders.wire.request import path_to, with_symbols

_BODY = ("input_desc", "op_desc", "output_desc")
_AMBIGUOUS = Tensor((), "bool")


def _for(names: str, **neutral: Any) -> dict[str, Attrs]:
    return dict.fromkeys(names.split(), neutral)


def _over_named_axes(operands: Inputs, attrs: Attrs) -> object:
    """These switches change only what an empty axis means."""
    return ANY if attrs["axis"] else False


def _pad_modes(operands: Inputs, attrs: Attrs) -> object:
    """Where the sizes are known, the declared result shows that no padding is needed."""
    return ANY if shapes.is_static(operands[0].shape) else OneOf("valid", "pad")


# What `@assumes` says of an op, for the primitives to which other producers give more attrs than ours have.
_ASSUMED = {
    **_for("Add TensorAdd Sub", alpha=1),
    **_for("Exp Log", base=-1),
    **_for("Mod", fmod=1),
    **_for("FloorMod", fmod=0),
    **_for("FloorDiv", rounding_mode="floor"),
    **_for("Round", decimals=0),
    **_for("IsInf", detect_negative=True, detect_positive=True),
    **_for("Cast", to=ANY, dtype=ANY),
    **_for("Reshape", allowzero=ANY),
    **_for("StridedSlice", begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=0),
    **_for("PadAkg", mode="constant"),
    **_for("Gather", dim=ABSENT, dims=ABSENT),
    **_for("ScatterAdd", reduction="add"),
    **_for("Argmax Argmin", output_type=ANY),
    **_for(
        "ReduceSum ReduceProd ReduceMax ReduceMin",
        skip_mode=_over_named_axes,
        noop_with_empty_axes=_over_named_axes,
    ),
    **_for("MatMul BatchMatMul", alpha=1, has_bias=False),
    **_for("StandardNormal", mean=0, std=1),
    **_for(
        "Conv2D",
        mode=1,
        kernel_size=ANY,
        kernel_shape=ANY,
        has_bias=False,
        pad_mode=_pad_modes,
        pad_list=0,
        pad=0,
        pads=0,
        padding=0,
        strides=lambda operands, attrs: attrs["stride"],
        dilations=lambda operands, attrs: attrs["dilation"],
        format=ANY,
    ),
}


def load(document: Any) -> CompositeGraph:
    schema.validate("graph", require_object(document, "a graph"), InvalidGraph)
    known: dict[str, Tensor] = {}
    symbols: dict[str, int] = {}
    inputs, nodes = [], []
    spellings = {name.lower(): name for name in Primitive.names() if name != p.Fill.name}
    path = "$.input_desc"
    try:
        for description in flatten(document["input_desc"]):
            node = _node(description, symbols)
            if known.setdefault(node.name, node) is not node:
                raise InvalidGraph(f"each input must have its own name, got {brief(node.name)} twice")
            inputs.append(node)
        for index, op in enumerate(document["op_desc"]):
            path = f"$.op_desc[{index}]"
            node = _read_op(op, spellings.get(op["name"].lower()), known, symbols)
            node.origin = index, f"{cut(op['name'])} {brief(node.name)}"
            known.update((result.name, result) for result in node.results)
            # Results that nothing reads may share a name, such as an empty one.
            for name in [result.name for result in node.results if known[result.name] is not result]:
                known[name] = _AMBIGUOUS
            nodes.append(node)
        path = "$.output_desc"
        outputs = [_earlier(description, known) for description in document["output_desc"]]
    except Declined as error:
        raise Declined(error.reason, path=path_to(error.subject, op, path)) from None
    except ExpanderError as error:
        raise InvalidGraph(error.reason, path=path) from None
    header = {key: None if key in _BODY else value for key, value in document.items()}
    graph = Graph(inputs, nodes, outputs)
    return CompositeGraph(graph, document.get("op", ""), document.get("process", ""), header)


def _node(description: Json, symbols: dict[str, int]) -> Tensor:
    shape = shapes.within_limits(shapes.stored(tuple(map(int, description["shape"]))))
    node = Tensor(
        shapes.named(with_symbols(shape, description, symbols)),
        description["data_type"].lower(),
        formats.canonical(description.get("format") or formats.DEFAULT),
    )
    node.name = description["tensor_name"]
    return node


def _earlier(description: Json, known: dict[str, Tensor]) -> Tensor:
    name = description["tensor_name"]
    if name not in known:
        raise InvalidGraph(f"tensor {brief(name)} must be an input or the result of an earlier op")
    if known[name] is _AMBIGUOUS:
        raise InvalidGraph(f"tensor {brief(name)} is read, so only one result of its op may have that name")
    return known[name]


def _operand(description: Json, known: dict[str, Tensor]) -> Tensor:
    if description.get("value") is None:
        return _earlier(description, known)
    constant = _node(description, {})
    constant.value = description["value"]
    return constant


def _read_op(
    op: Json, primitive_name: str | None, known: dict[str, Tensor], symbols: dict[str, int]
) -> Tensor:
    node, *others = [_node(description, symbols) for description in op["output_desc"]]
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
    if primitive.is_builtin and attrs:
        attrs = _under_own_names(node)
    if keywords:
        _complete_attrs(node, keywords, operands, attrs)
    match_operands(primitive.name, primitive.signatures, operands)
    node.attrs = primitive.declared_attrs(attrs) if primitive.is_builtin else primitive.bind(attrs)
    node.operands = tuple(operands)
    if primitive.is_builtin and node.notes:
        # What passes is a hint that a compiler has left, and is handed on.
        given = {name.lower(): value for name, value in node.notes.items()}
        own = frozenset(key for keys in _keys(primitive).values() for key in keys)
        check_undeclared(node.op, given, own, _ASSUMED.get(node.op, {}), operands, node.dtype, node.attrs)
    return node


@cache
def _keys(primitive: Primitive) -> dict[str, list[str]]:
    """Each attr's names."""
    own = [name for name, _, _ in primitive.keywords]
    taken = {*own, *_ASSUMED.get(primitive.name, ())}
    return {name: [name, *synonyms(name, taken)] for name in own}


def _under_own_names(node: Node) -> Attrs:
    """The declared attrs among a node's notes. A note that alone gave one is replaced by it."""
    attrs: Attrs = {}
    for name, default, _ in node.primitive.keywords:
        for key in [each for each in node.notes if each.lower() in _keys(node.primitive)[name]]:
            value = node.notes[key]
            value = as_switch(value) if key != name and isinstance(default, bool) else value
            if _as_list(attrs.setdefault(name, value)) != _as_list(value):
                raise InvalidGraph(
                    f"{name} must have one value, got {brief(attrs[name])} and {key} {brief(value)}"
                )
            if name not in node.notes:
                del node.notes[key]
                node.notes[name] = value
    return attrs


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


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
