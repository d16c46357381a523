"""ONNX's types: making, reading and comparing them, and what ONNX infers for one node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Optional, Union

import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper

from expanders.onnx import protos

Dim = Union[int, str, None]
# None where the rank is unknown.
Dims = Optional[tuple[Dim, ...]]

NO_TYPE = TypeProto()


def tensor_type(elem_type: int, dims: Sequence[Dim] | None) -> TypeProto:
    return helper.make_tensor_type_proto(elem_type, dims)


def dims_of(proto: TypeProto) -> Dims:
    if not proto.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in proto.tensor_type.shape.dim
    )


def contradicts(stated: TypeProto, inferred: TypeProto) -> bool:
    elem_types = {stated.tensor_type.elem_type, inferred.tensor_type.elem_type} - {0}
    first, second = dims_of(stated), dims_of(inferred)
    if len(elem_types) > 1 or first is None or second is None:
        return len(elem_types) > 1
    numbers = [(a, b) for a, b in zip(first, second) if isinstance(a, int) and isinstance(b, int)]
    return len(first) != len(second) or any(a != b for a, b in numbers)


def infer(
    node: NodeProto, opsets: Mapping[str, int], types: dict[str, TypeProto], data: dict[str, TensorProto]
) -> dict[str, TypeProto]:
    """What ONNX can tell of a standard node's outputs, which may be nothing."""
    schema = protos.schema_of(node, opsets)
    if schema is not None and all(each.WhichOneof("value") for each in types.values()):
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            imports = protos.imports_of(opsets)
            return dict(
                onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
            )
    return {}


def unnamed(proto: TypeProto) -> TypeProto:
    """A stated type, without the names of its dimensions."""
    if proto.HasField("sequence_type"):
        return helper.make_sequence_type_proto(unnamed(proto.sequence_type.elem_type))
    if proto.HasField("optional_type"):
        return helper.make_optional_type_proto(unnamed(proto.optional_type.elem_type))
    dims = dims_of(proto)
    if dims is None:
        return proto
    return tensor_type(proto.tensor_type.elem_type, [dim if isinstance(dim, int) else None for dim in dims])


def rank_only(proto: TypeProto) -> TypeProto:
    """A stated type whose sizes no runtime checks, so that they may be those of one traced run."""
    dims = dims_of(proto)
    return unnamed(proto) if dims is None else tensor_type(proto.tensor_type.elem_type, [None] * len(dims))


def either(first: TypeProto, second: TypeProto) -> TypeProto:
    elem_type = first.tensor_type.elem_type or second.tensor_type.elem_type
    left, right = dims_of(first), dims_of(second)
    if left is None or right is None or len(left) != len(right):
        return tensor_type(elem_type, None) if elem_type else NO_TYPE
    return tensor_type(elem_type, [a if a == b else None for a, b in zip(left, right)])
