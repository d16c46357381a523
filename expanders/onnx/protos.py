"""Reading ONNX's protos: dtypes, attrs, schemas, and everything that is nested in a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from expanders.support.errors import InvalidGraph, brief

STANDARD = ""
MICROSOFT = "com.microsoft"

# An op's domain and name.
OpId = tuple[str, str]


@cache
def dtype_name(elem_type: int) -> str:
    if elem_type not in helper.get_all_tensor_dtypes():
        raise InvalidGraph(f"{elem_type} is not an element type that this release of onnx knows")
    return str(helper.tensor_dtype_to_np_dtype(elem_type).name)


@cache
def elem_type_of(dtype: str) -> TensorProto.DataType:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def domain_of(domain: str) -> str:
    return STANDARD if domain == "ai.onnx" else domain


def op_id(node: NodeProto) -> OpId:
    return domain_of(node.domain), node.op_type


def op_title(node: NodeProto) -> str:
    return ".".join(filter(None, op_id(node)))


def opsets_of(model: ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(each.domain): each.version for each in model.opset_import}


def imports_of(opsets: Mapping[str, int]) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


@cache
def schema_at(op_type: str, version: int, domain: str = STANDARD) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None


def schema_of(node: NodeProto, opsets: Mapping[str, int]) -> onnx.defs.OpSchema | None:
    """The node's schema, if its op is standard at the model's opset."""
    domain, op_type = op_id(node)
    return schema_at(op_type, min(max(opsets.get(domain, 0), 0), 2**31 - 1), domain)


def attrs_of(node: NodeProto) -> dict[str, Any]:
    return {attr.name: _plain(helper.get_attribute_value(attr)) for attr in node.attribute}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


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
        names |= given_names(graph) | {each.name for each in graph.value_info}
    return names


def reads(node: NodeProto) -> set[str]:
    """The values that a node needs, with those that its subgraphs take from outside."""
    names = set(node.input)
    for graph in subgraphs(node):
        own = given_names(graph).union(*(each.output for each in graph.node))
        names |= {each.name for each in graph.output}.union(*map(reads, graph.node)) - own
    return names - {""}


def in_dependency_order(nodes: Iterable[NodeProto]) -> list[NodeProto]:
    """The nodes as they stand, but each after those that it reads: optimizers leave models unsorted."""
    nodes = list(nodes)
    producer = {name: at for at, node in enumerate(nodes) for name in node.output}
    placed: dict[int, NodeProto] = {}
    entered: set[int] = set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        at = stack[-1]
        sources = {producer[name] for name in reads(nodes[at]) if name in producer}
        waiting = sorted(source for source in sources if source not in placed)
        if not waiting:
            placed.setdefault(stack.pop(), nodes[at])
        elif at in entered:
            raise InvalidGraph(f"node {brief(nodes[at].name or nodes[at].op_type)} depends on its own result")
        else:
            entered.add(at)
            stack += reversed(waiting)
    return list(placed.values())
