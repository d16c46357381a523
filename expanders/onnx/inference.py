"""Scope: carries types forward node by node, so that what follows an expanded node has a type too.

Only what can be derived is believed. Exporters give one name to sizes that differ, and leave `value_info`
that is stale, so each unknown dimension gets a name of its own, and `value_info` only fills gaps.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import count
from math import prod
from typing import Callable, NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from expanders.onnx import protos
from expanders.onnx.type_protos import NO_TYPE, Dims, dims_of, either, infer, rank_only, tensor_type, unnamed
from expanders.support.errors import InvalidGraph, brief

# Shapes, axes and pads are constants this small. Inference needs the values of no others.
_SMALL = 64


class Origin(NamedTuple):
    """Where a named size can be read: an axis of a value."""

    value: str
    axis: int


class Scope:
    """What is known of the values of one graph, and of the graphs around it."""

    def __init__(self, opsets: Mapping[str, int], load: Callable[[TensorProto], TensorProto]) -> None:
        self.opsets = opsets
        self.load = load
        self.types: ChainMap[str, TypeProto] = ChainMap()
        self.constants: ChainMap[str, TensorProto | None] = ChainMap()
        self.origins: ChainMap[str, Origin] = ChainMap()
        self.stated: dict[str, TypeProto] = {}
        self.namesakes: dict[str, str] = {}
        self._serial = count()

    def enter(self, graph: GraphProto, owner: NodeProto | None = None, overridable: bool = True) -> Scope:
        """The scope of a graph. `overridable`: whether a caller may feed an input that has an initializer."""
        inner = Scope(self.opsets, self.load)
        inner.types, inner.constants = self.types.new_child(), self.constants.new_child()
        inner.origins = ChainMap() if self.is_shadowed_by(graph) else self.origins.new_child()
        inner._serial = self._serial
        inner.stated = {each.name: each.type for each in (*graph.value_info, *graph.output)}
        for tensor in graph.initializer:
            inner.declare(tensor.name, tensor_type(tensor.data_type, tensor.dims), tensor)
        for sparse in graph.sparse_initializer:
            inner.declare(sparse.values.name, tensor_type(sparse.values.data_type, sparse.dims))
        fed = self._fed_types(graph, owner) if owner else {}
        for value in graph.input:
            if overridable or value.name not in inner.types.maps[0]:
                known = value.type if value.type.WhichOneof("value") else fed.get(value.name, NO_TYPE)
                inner.declare(value.name, rank_only(known) if owner else unnamed(known))
        inner.namesakes = {**self.namesakes, **inner._namesakes(graph)}
        return inner

    def is_shadowed_by(self, graph: GraphProto) -> bool:
        """Whether a name means something else inside it, so that nothing from here may be used there."""
        names = protos.given_names(graph).union(*(node.output for node in graph.node))
        return any(name in self.types for name in names if name)

    def _namesakes(self, graph: GraphProto) -> dict[str, str]:
        """For each size of an input: the same size of the first input that is declared alike."""
        first: dict[Dims, str] = {}
        found: dict[str, str] = {}
        for value in graph.input:
            stated = dims_of(value.type)
            if stated and None not in stated:
                alike = first.setdefault(stated, value.name)
                pairs = zip(dims_of(self.types[value.name]) or (), dims_of(self.types[alike]) or ())
                found.update((a, b) for a, b in pairs if isinstance(a, str) and isinstance(b, str))
        return found

    def _fed_types(self, body: GraphProto, owner: NodeProto) -> dict[str, TypeProto]:
        """For a body's inputs that state no type. Only the dtype is sure to last from turn to turn."""
        elem_types = [self.types.get(name, NO_TYPE).tensor_type.elem_type for name in owner.input]
        if owner.op_type == "Loop":
            elem_types[:2] = TensorProto.INT64, TensorProto.BOOL
        elif owner.op_type != "Scan":
            return {}
        return {value.name: tensor_type(each, None) for value, each in zip(body.input, elem_types) if each}

    def fresh_name(self) -> str:
        return f"size_{next(self._serial)}"

    def declare(self, name: str, proto: TypeProto, constant: TensorProto | None = None) -> None:
        dims = dims_of(proto)
        if dims is not None:
            dims = tuple(self.fresh_name() if dim is None else dim for dim in dims)
            proto = tensor_type(proto.tensor_type.elem_type, dims)
            for axis, dim in enumerate(dims):
                if isinstance(dim, str) and dim not in self.origins:
                    self.origins[dim] = Origin(name, axis)
        self.types[name], self.constants[name] = proto, constant

    def require(self, names: Sequence[str], reader: str) -> None:
        for name in names:
            if name and name not in self.types:
                raise InvalidGraph(f"{reader} reads {brief(name)}, which nothing in the model gives")

    def small_constant(self, name: str) -> TensorProto | None:
        tensor = self.constants.get(name)
        if tensor is None or prod(tensor.dims) > _SMALL:
            return None
        tensor = self.load(tensor)
        return None if tensor.data_location == TensorProto.EXTERNAL else tensor

    def carry(
        self, node: NodeProto, bodies: Sequence[Sequence[TypeProto]] = (), only: Sequence[str] = ()
    ) -> None:
        """Declares a node's outputs, or `only` some. `bodies` are the output types of its subgraphs."""
        standard = protos.domain_of(node.domain) == protos.STANDARD
        constant = self._constant_result(node) if standard else None
        if constant is not None:
            self.declare(node.output[0], tensor_type(constant.data_type, constant.dims), constant)
            return
        inferred = self._control_flow(node, bodies) if bodies else self._inferred(node)
        for name in only or filter(None, node.output):
            proto, stated = inferred.get(name, NO_TYPE), self.stated.get(name, NO_TYPE)
            if not proto.WhichOneof("value"):
                proto = rank_only(stated)
            elif proto.HasField("tensor_type") and dims_of(proto) is None:
                rank = self._rank_from_shape_input(node) if standard else None
                dims = dims_of(stated) if rank is None else range(rank)
                proto = tensor_type(proto.tensor_type.elem_type, None if dims is None else [None] * len(dims))
            self.declare(name, proto)

    def _constant_result(self, node: NodeProto) -> TensorProto | None:
        if len(node.output) != 1:
            return None
        if node.op_type == "Identity" and node.input:
            return self.constants.get(node.input[0])
        if node.op_type == "Constant" and len(node.attribute) == 1:
            attr = node.attribute[0]
            if attr.name == "value_ints":
                return helper.make_tensor("", TensorProto.INT64, [len(attr.ints)], attr.ints)
            if attr.name == "value_int":
                return helper.make_tensor("", TensorProto.INT64, [], [attr.i])
            return attr.t if attr.name == "value" else None
        return None

    def complete(self, node: NodeProto) -> None:
        """Gives the result of an unknown op the dtype that it must share with another input here."""
        schema = protos.schema_of(node, self.opsets)
        if schema is None or not schema.inputs:
            return
        formal = [schema.inputs[min(at, len(schema.inputs) - 1)] for at in range(len(node.input))]
        given = [
            (name, each.type_str) for name, each in zip(node.input, formal) if name and each.is_homogeneous
        ]
        shared = {
            group: elem_type for name, group in given if (elem_type := self.types[name].tensor_type.elem_type)
        }
        for name, group in given:
            if group in shared and not self.types[name].WhichOneof("value"):
                self.declare(name, tensor_type(shared[group], None))

    def _inferred(self, node: NodeProto) -> dict[str, TypeProto]:
        types = {name: self.types[name] for name in node.input if name}
        data = {name: tensor for name in types if (tensor := self.small_constant(name)) is not None}
        found = infer(node, self.opsets, types, data)
        if not found and protos.op_id(node) == (protos.STANDARD, "Cast") and node.output:
            return {node.output[0]: tensor_type(protos.attrs_of(node).get("to", 0), None)}
        return found

    def _rank_from_shape_input(self, node: NodeProto) -> int | None:
        position = {"Reshape": 1, "ConstantOfShape": 0}.get(node.op_type, len(node.input))
        dims = dims_of(self.types.get(node.input[position], NO_TYPE)) if position < len(node.input) else None
        return dims[0] if dims and isinstance(dims[0], int) and dims[0] <= _SMALL else None

    def _control_flow(self, node: NodeProto, bodies: Sequence[Sequence[TypeProto]]) -> dict[str, TypeProto]:
        if node.op_type == "If" and len(bodies) == 2:
            return dict(zip(node.output, map(either, *bodies)))
        if node.op_type not in ("Loop", "Scan"):
            return {}
        results = bodies[0][1:] if node.op_type == "Loop" else bodies[0]
        elem_types = [each.tensor_type.elem_type for each in results]
        return {name: tensor_type(each, None) for name, each in zip(node.output, elem_types) if each}


def anonymous(text: str) -> str:
    """A message without the names that sizes were given here, which mean nothing to a user."""
    return re.sub(r"\bsize_\d+", "?", text)
