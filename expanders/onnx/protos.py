"""ONNX's protos: dtypes, types, schemas, and everything that is nested in a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper
from onnx.defs import OpSchema

from expanders.ir import sizes
from expanders.ir.arrays import numpy_dtype
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.support.errors import InvalidGraph

STANDARD = ""
MICROSOFT = "com.microsoft"

# Before this one, operands broadcast by other rules.
OLDEST_OPSET = 7
# What `standard()` means by an op is what it means at this opset.
NEWEST_OPSET = min(29, onnx.defs.onnx_opset_version())

_CONTAINERS = {"sequence": helper.make_sequence_type_proto, "optional": helper.make_optional_type_proto}


class Operator(NamedTuple):
    """An op as one version of its domain has it."""

    domain: str
    op_type: str
    opset: int

    @property
    def title(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

    @property
    def schema(self) -> OpSchema | None:
        """None unless the op is standard at this opset."""
        return _schema(self)


@cache
def _schema(operator: Operator) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(operator.op_type, min(max(operator.opset, 0), 2**31 - 1), operator.domain)
    except onnx.defs.SchemaError:
        return None


def formal_at(
    parameters: Sequence[OpSchema.FormalParameter], position: int
) -> OpSchema.FormalParameter | None:
    if position < len(parameters):
        return parameters[position]
    is_variadic = parameters and parameters[-1].option == OpSchema.FormalParameterOption.Variadic
    return parameters[-1] if is_variadic else None


def allows(schema: OpSchema, formal: OpSchema.FormalParameter, dtype: str) -> bool:
    """A type that is not known is taken to be allowed: the model has held it so far."""
    return not dtype or _type_string(dtype) in type_groups(schema).get(formal.type_str, (formal.type_str,))


@cache
def type_groups(schema: OpSchema) -> dict[str, Sequence[str]]:
    return {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}


@cache
def _type_string(dtype: str) -> str:
    kind, _, inner = dtype.partition(" of ")
    if inner:
        return f"{'seq' if kind == 'sequence' else kind}({_type_string(inner)})"
    return f"tensor({TensorProto.DataType.Name(elem_type_of(dtype)).lower()})"


@cache
def dtype_name(elem_type: int) -> str:
    """NumPy's name, as in the IR. Strings are "object"."""
    if elem_type not in helper.get_all_tensor_dtypes():
        raise InvalidGraph(f"{elem_type} is not an element type that this release of onnx knows")
    return str(helper.tensor_dtype_to_np_dtype(elem_type).name)


@cache
def elem_type_of(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(numpy_dtype(dtype))))


def dtype_of(proto: TypeProto) -> str:
    """Such as "float32" or "sequence of float32"; empty where it is not known."""
    kind = (proto.WhichOneof("value") or "").removesuffix("_type")
    if kind in _CONTAINERS:
        inner = dtype_of(getattr(proto, f"{kind}_type").elem_type)
        return inner and f"{kind} of {inner}"
    elem_type = proto.tensor_type.elem_type
    return dtype_name(elem_type) if elem_type else ""


def dims_of(proto: TypeProto) -> list[int | str] | None:
    """Each size's number or name, or "" for one that has neither. None where the rank is not stated."""
    if not proto.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in proto.tensor_type.shape.dim
    ]


def numbers_in(shape: Shape) -> list[int | None] | None:
    """A shape of ours as dims, with None for what is not a number."""
    if shape == UNKNOWN_RANK or any(map(sizes.is_leading, shape)):
        return None
    return [size if type(size) is int else None for size in shape]


def type_proto(dtype: str, dims: Sequence[int | str | None] | None = None) -> TypeProto:
    kind, _, inner = dtype.partition(" of ")
    if inner:
        return _CONTAINERS[kind](type_proto(inner))
    return helper.make_tensor_type_proto(elem_type_of(dtype), dims) if dtype else TypeProto()


def domain_of(domain: str) -> str:
    return STANDARD if domain == "ai.onnx" else domain


def operator_of(node: NodeProto, opsets: Mapping[str, int]) -> Operator:
    domain = domain_of(node.domain)
    return Operator(domain, node.op_type, opsets.get(domain, 0))


def opsets_of(model: ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(each.domain): each.version for each in model.opset_import}


def imports_of(opsets: Mapping[str, int]) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attr in node.attribute:
        if attr.type == AttributeProto.GRAPH and attr.HasField("g"):
            yield attr.g
        yield from attr.graphs


def nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested(graph.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for holder in (model.graph, *model.functions):
        yield from nested(holder.node)


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    for node in all_nodes(model):
        yield from subgraphs(node)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    sparse: list[onnx.SparseTensorProto] = []
    for graph in all_graphs(model):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    defaults = [attr for function in model.functions for attr in function.attribute_proto]
    for attr in (*defaults, *(attr for node in all_nodes(model) for attr in node.attribute)):
        yield from (attr.t, *attr.tensors)
        sparse += (attr.sparse_tensor, *attr.sparse_tensors)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def given_names(graph: GraphProto) -> set[str]:
    """The values that a graph has before any node runs."""
    weights = (*graph.initializer, *(each.values for each in graph.sparse_initializer))
    return {each.name for each in graph.input} | {each.name for each in weights}


def all_names(model: ModelProto) -> set[str]:
    names = {name for node in all_nodes(model) for name in (node.name, *node.input, *node.output)}
    for graph in all_graphs(model):
        names |= given_names(graph) | {each.name for each in (*graph.value_info, *graph.output)}
    return names


def captured(node: NodeProto) -> list[str]:
    """The values that a node's subgraphs take from outside."""
    names: set[str] = set()
    for graph in subgraphs(node):
        own = given_names(graph).union(*(each.output for each in graph.node))
        names |= {each.name for each in graph.output}.union(*map(reads, graph.node)) - own
    return sorted(names - {""})


def reads(node: NodeProto) -> set[str]:
    return {*node.input, *captured(node)} - {""}
