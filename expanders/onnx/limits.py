"""A target's limits in ONNX's terms: its entries name ONNX's ops, attrs and inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import helper
from onnx.defs import OpSchema

from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Data
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Primitive
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.nodes import OnnxOp
from expanders.onnx.versions import plain
from expanders.passes.fold import cheap_data
from expanders.primitives.constants import Constant, array_of
from expanders.support.errors import InvalidSetting, brief, cut
from expanders.targets.limits import Facts, Limits

_ELEMENTWISE = """
Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean
Min Mod Mul Or Pow PRelu Sub Sum Where Xor
"""
# How many last axes take no part in broadcasting.
_BROADCASTING = {**dict.fromkeys(_ELEMENTWISE.split(), 0), "MatMul": 2, "MatMulInteger": 2}
# What each element is where the attr or input is left out, and its schema states no default.
_IMPLIED = {"strides": 1, "dilations": 1, "steps": 1, "pads": 0, "output_padding": 0, "constant_value": 0}
# ONNX's names for the attrs of our primitives.
_OURS = {
    "steps": "strides",
    "axes": "axis",
    "axis": "axis",
    "keepdims": "keep_dims",
    "constant_value": "pad_val",
}
# What `never` can say of an input, besides its dtype. Of an output or an attr it can say the first.
TRAITS = ("given", "variable", "scalar", "vector", "empty", "negative")
_INDEX_TYPES = {"tensor(int32)", "tensor(int64)"}


def check_entry(name: str, limits: Limits, opset: int, place: str) -> None:
    schema = protos.Operator(protos.STANDARD, name, opset).schema
    if schema is None:
        return
    known = [*schema.attributes, *[each.name for each in schema.inputs]]
    if limits.max_axes and not {"axes", "axis"}.intersection(known):
        raise InvalidSetting(f"{place}: {name} has max_axes, and is not a reduction")
    for attr, _ in limits.only:
        if attr not in known:
            raise InvalidSetting(
                f"{place}: {name} has no attr or input {cut(attr)!r}; it has {', '.join(known)}"
            )
    for key, trait in limits.never:
        if key in [each.name for each in schema.inputs]:
            allowed = [*TRAITS, *dtypes.ABBREVIATION, *dtypes.PACKED]
        elif key in [each.name for each in schema.outputs]:
            allowed = ["given"]
        elif key in schema.attributes:
            is_text = schema.attributes[key].type == OpSchema.AttrType.STRING
            is_whole = schema.attributes[key].type == OpSchema.AttrType.INT
            if trait == "given" or (is_text if isinstance(trait, str) else is_whole):
                continue
            raise InvalidSetting(f"{place}: {brief(trait)} is not a value that {name}'s {key} can have")
        else:
            raise InvalidSetting(
                f"{place}: {name} has no attr, input or output {cut(key)!r}; it has {', '.join(known)}"
            )
        if trait not in allowed:
            raise InvalidSetting(
                f"{place}: {name}'s {key} cannot be {brief(trait)}, only {', '.join(allowed)}"
            )


def for_primitive(limits: Limits, primitive: Primitive) -> Limits:
    """What an op's limits ask of the primitive that is selected as that op. Selection checks the rest."""
    attrs = {name for name, _, _ in primitive.keywords}
    only = [
        (_OURS[name], bool(value) if name == "keepdims" else value)
        for name, value in limits.only
        if _OURS.get(name) in attrs
    ]
    return limits._replace(only=tuple(only), max_axes=limits.max_axes if "keep_dims" in attrs else None)


def _inputs(node: Node) -> Iterator[tuple[Tensor, str, set[str]]]:
    """Each operand, with its name in the op's schema and the types that are allowed there."""
    op, schema = node.primitive, node.primitive.operator.schema
    groups = protos.type_groups(schema) if schema else {}
    positions = [at for at, is_given in enumerate(op.use.inputs) if is_given]
    for at, x in enumerate(node.operands):
        formal = protos.formal_at(schema.inputs, positions[at]) if schema and at < len(positions) else None
        yield (
            x,
            formal.name if formal else "",
            set(groups.get(formal.type_str, [formal.type_str]) if formal else ()),
        )


def defaults_of(schema: OpSchema) -> dict[str, Any]:
    """What `only` is held against, for each attr or input that a node leaves out."""
    names = [*schema.attributes, *[each.name for each in schema.inputs]]
    stated = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    return {
        **{name: _IMPLIED[name] for name in names if name in _IMPLIED},
        **{name: plain(helper.get_attribute_value(each)) for name, each in stated.items()},
    }


def facts_of(node: Node) -> Facts:
    """An operand is exempt where ONNX allows it one dtype, as with a shape. So is a constant index."""
    op, inputs = node.primitive, list(_inputs(node))
    schema = op.operator.schema
    attrs = {**(defaults_of(schema) if schema else _IMPLIED), **op.use.attrs}
    for x, name, _ in inputs:
        data = cheap_data(x)
        attrs[name] = tuple(data.read().ravel().tolist()) if data and data.size <= 2 * shapes.MAX_RANK else x
    limited = [x for x, _, types in inputs if len(types) != 1 and not _is_constant_index(x, types)]
    core = _BROADCASTING.get(op.name)
    varying = [x for x in node.operands if not (shapes.is_scalar(x.shape) and cheap_data(x))]
    axes = attrs.get("axes", attrs.get("axis", ()))
    return Facts(
        [*limited, *[y for y in node.results if y.dtype]],
        attrs,
        [] if core is None else [x.shape[: max(len(x.shape) - core, 0)] for x in varying],
        axes if isinstance(axes, (int, tuple)) else (),
        {*_traits(node, inputs), *[pair for pair in attrs.items() if isinstance(pair[1], (int, str))]},
    )


def _traits(node: Node, inputs: Sequence[tuple[Tensor, str, set[str]]]) -> Iterator[tuple[str, str]]:
    """A size that is not a number is not "empty", and a value that is not known is not "negative"."""
    use = node.primitive.use
    yield from ((name, "given") for name in use.attrs)
    for (x, name, _), value in zip(inputs, [*use.values, *[None] * len(inputs)]):
        data: Any = x.attrs["data"] if x.primitive is Constant else cheap_data(x) or value
        is_constant = data is not None and not data.is_symbolic
        is_listed = (
            is_constant and x.dtype in dtypes.SIGNED and data.size <= 2 * shapes.MAX_RANK and data.is_cheap
        )
        holds = {
            "given": True,
            x.dtype: True,
            "variable": not is_constant,
            "scalar": not x.shape,
            "vector": len(x.shape) == 1 and x.shape != shapes.UNKNOWN_RANK,
            "empty": any(type(size) is int and not size for size in x.shape),
            "negative": is_listed and (data.read() < 0).any(),
        }
        yield from ((name, trait) for trait, is_so in holds.items() if is_so)
    for formal, is_given in zip(use.operator.schema.outputs if use.operator.schema else (), use.outputs):
        if is_given:
            yield formal.name, "given"


def _is_constant_index(x: Tensor, types: set[str]) -> bool:
    data = cheap_data(x)
    return (
        types == _INDEX_TYPES and data is not None and data.size <= 2 * shapes.MAX_RANK and len(x.shape) <= 1
    )


def with_narrow_indices(graph: Graph, available: frozenset[str]) -> Graph:
    """A constant index becomes int32 where ONNX allows that and the target has no int64."""
    if "int64" in available or "int32" not in available:
        return graph

    def narrowed(x: Tensor, types: set[str]) -> Tensor:
        data = cheap_data(x)
        if not (data and x.dtype == "int64" and _is_constant_index(x, types)):
            return x
        # A Slice's end may lie far past its axis.
        return array_of(Data.of(np.clip(data.read(), *dtypes.FINITE_RANGE["int32"]), "int32"))

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        if not isinstance(node.primitive, OnnxOp):
            return None
        allowed = [types for _, _, types in _inputs(node)]
        results: Sequence[Tensor] = node.primitive.copy(node, tuple(map(narrowed, operands, allowed))).results
        return results

    return rewrite(graph, rule)
