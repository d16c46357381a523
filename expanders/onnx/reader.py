"""A model as a graph of ONNX nodes. Only its inputs and constants have types yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Union

import numpy as np
import onnx
from onnx import AttributeProto, ModelProto, NodeProto, SparseTensorProto, helper

from expanders.ir.arrays import Array, Data
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.ir.shapes import MAX_RANK, UNKNOWN_RANK
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.adapting import Use
from expanders.onnx.nodes import Frame, OnnxOp
from expanders.onnx.protos import OLDEST_OPSET, STANDARD
from expanders.onnx.storage import ModelFile, Stored
from expanders.onnx.versions import plain
from expanders.primitives.constants import array_of
from expanders.support.errors import Declined, InvalidDocument, InvalidGraph, brief

# What a name means in one graph.
Scope = dict[str, Union[Tensor, Data]]

# The oldest opset in which a model of this IR version is likely to be run.
_OPSET_FOR_IR_VERSION = {6: 11, 7: 13}
_DTYPE_OF_ATTR = {"value_float": "float32", "value_int": "int64", "value_string": "object"}


class Reader:
    """An input's `notes` hold its declared `dims`, and its `default` if it has one.

    A node's `origin` is its position in `protos`, and its op's title.
    """

    def __init__(self, model: ModelProto, file: ModelFile | None = None) -> None:
        if not model.HasField("graph") or not model.opset_import:
            raise InvalidDocument("not an ONNX model, or one that is cut short: it has no graph or no opset")
        self.names = protos.all_names(model)
        texts = [text for node in protos.all_nodes(model) for text in (node.op_type, node.domain)]
        # Protobuf gives bytes for a string that is not UTF-8.
        if not all(isinstance(text, str) for text in (*texts, *self.names, *protos.opsets_of(model))):
            raise InvalidDocument("the model is damaged: a name in it is not text")
        self.model, self.file = model, file
        self.opsets = protos.opsets_of(model)
        self.opsets.setdefault(STANDARD, _OPSET_FOR_IR_VERSION.get(max(model.ir_version, 6), 17))
        check_opset(self.opsets[STANDARD])
        self.protos: list[NodeProto] = []
        self.frame = Frame("", model.graph)
        self.graph = self.read(self.frame, self.opsets)

    def read(self, frame: Frame, opsets: Mapping[str, int], outer: Scope | None = None) -> Graph:
        """Each tensor in `outer` becomes a further input."""
        proto = frame.proto
        assert proto is not None
        scope: Scope = {
            name: each if isinstance(each, Data) else Tensor(UNKNOWN_RANK, "")
            for name, each in (outer or {}).items()
        }
        captured = [each for each in scope.values() if isinstance(each, Tensor)]
        weights: dict[str, Data] = {
            each.name: Stored(each, self.file, each.name, frame) for each in proto.initializer
        }
        weights.update(
            (each.values.name, self._dense(each, each.values.name)) for each in proto.sparse_initializer
        )
        scope.update(weights)
        inputs = []
        # Up to IR version 3 every initializer had to be listed as an input, and none could be fed.
        for declared in proto.input:
            if declared.name not in weights or self.model.ir_version > 3:
                tensor = scope[declared.name] = Tensor(UNKNOWN_RANK, protos.dtype_of(declared.type))
                dims = protos.dims_of(declared.type)
                if len(dims or ()) > MAX_RANK:
                    raise InvalidGraph(f"the rank of {brief(declared.name)} is past the limit of {MAX_RANK}")
                tensor.name, tensor.notes = (
                    declared.name,
                    {"dims": dims, "default": weights.get(declared.name)},
                )
                inputs.append(tensor)
        nodes = _in_dependency_order(proto.node)
        read = {each.name for each in proto.output}.union(*map(protos.reads, nodes))
        stated = {each.name: each.type for each in (*proto.value_info, *proto.output)}
        with Builder() as builder:
            for node in nodes:
                data = self._constant(node, frame)
                if data is not None and node.output[0] in read:
                    # Added now, so that it keeps its place among the nodes.
                    array_of(data)
                    scope[node.output[0]] = data
                else:
                    self._read_node(node, scope, opsets, stated)
            outputs = [_value(scope, each.name, f"the graph {brief(proto.name)}") for each in proto.output]
        return Graph([*inputs, *captured], builder.nodes, outputs)

    def _read_node(
        self, node: NodeProto, scope: Scope, opsets: Mapping[str, int], stated: Mapping[str, onnx.TypeProto]
    ) -> None:
        operator, who = protos.operator_of(node, opsets), f"node {brief(node.name or node.op_type)}"
        names = [name for name in node.output if name]
        if not names:
            raise InvalidGraph(f"{who} has no output with a name")
        outer = {name: _meaning(scope, name, who) for name in protos.captured(node)}
        captured = [each for each in outer.values() if isinstance(each, Tensor)]
        frames = [
            Frame(attr.name, graph)
            for attr in node.attribute
            for graph in (
                [attr.g] if attr.type == AttributeProto.GRAPH and attr.HasField("g") else attr.graphs
            )
        ]
        holders = {frame.attr for frame in frames}
        attrs = {attr.name: self._attr(attr) for attr in node.attribute if attr.name not in holders}
        use = Use(operator, attrs, tuple(map(bool, node.input)), tuple(map(bool, node.output)))
        subgraphs = [self.read(frame, opsets, outer) for frame in frames]
        op = OnnxOp(use, node, subgraphs, frames, len(captured))
        # Of an op that we know nothing of, only the model can tell the dtype.
        op.results = [
            TensorType(UNKNOWN_RANK, protos.dtype_of(stated[name]) if name in stated else "")
            for name in names
        ]
        new = op.node([*[_value(scope, name, who) for name in node.input if name], *captured])
        new.origin = len(self.protos), operator.title
        self.protos.append(node)
        for name, result in zip(names, new.results):
            scope[name], result.name = result, name

    def _attr(self, attr: AttributeProto) -> Any:
        if attr.type == AttributeProto.TENSOR:
            data = Stored(attr.t, self.file)
            # As a number, it does not tie the bodies that are cached to this model.
            return Data.of(data.read(), data.dtype) if data.size == 1 and data.is_cheap else data
        try:
            value = plain(helper.get_attribute_value(attr))
        except ValueError as error:
            raise InvalidGraph(f"the attr {brief(attr.name)} cannot be read: {error}") from None
        is_plain = all(
            isinstance(each, (int, float, str)) for each in (value if type(value) is tuple else (value,))
        )
        return value if is_plain else attr.SerializeToString()

    def _constant(self, node: NodeProto, frame: Frame) -> Data | None:
        is_constant = (protos.domain_of(node.domain), node.op_type) == (STANDARD, "Constant")
        if not (is_constant and len(node.attribute) == len(node.output) == 1):
            return None
        (attr,), (name,) = node.attribute, node.output
        if attr.type == AttributeProto.TENSOR:
            return Stored(attr.t, self.file, name, frame, node)
        dtype = _DTYPE_OF_ATTR.get(attr.name.removesuffix("s"))
        if dtype is None:
            return None
        elements = np.array(helper.get_attribute_value(attr), dtype)
        return Stored(onnx.numpy_helper.from_array(elements), None, name, frame, node)

    def _dense(self, sparse: SparseTensorProto, name: str) -> Data:
        values, indices = Stored(sparse.values, self.file), Stored(sparse.indices, self.file)
        data = Data(
            tuple(sparse.dims), values.dtype, partial(_scattered, tuple(sparse.dims)), (values, indices)
        )
        data.name = name
        return data


def _scattered(shape: tuple[int, ...], values: Array, indices: Array) -> Array:
    dense = np.zeros(shape, values.dtype)
    dense[tuple(indices.T) if indices.ndim > 1 else np.unravel_index(indices, shape)] = values
    return dense


def check_opset(opset: int) -> None:
    newest = onnx.defs.onnx_opset_version()
    if opset < OLDEST_OPSET:
        raise Declined(f"opset {opset} is older than {OLDEST_OPSET}; onnx.version_converter can raise it")
    if opset > newest:
        raise Declined(f"opset {opset} is newer than {newest}, the last that this release of onnx knows")


def _meaning(scope: Scope, name: str, reader: str) -> Tensor | Data:
    if name not in scope:
        raise InvalidGraph(f"{reader} reads {brief(name)}, which nothing in the model gives")
    return scope[name]


def _value(scope: Scope, name: str, reader: str) -> Tensor:
    found = _meaning(scope, name, reader)
    return array_of(found) if isinstance(found, Data) else found


def _in_dependency_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Optimizers leave models unsorted."""
    nodes = list(nodes)
    producer: dict[str, int] = {}
    for at, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producer:
                raise InvalidGraph(f"the value {brief(name)} is given twice")
            producer[name] = at
    needs = [sorted(protos.reads(node)) for node in nodes]
    if all(producer.get(name, -1) < at for at, names in enumerate(needs) for name in names):
        return nodes
    # Only now, since it takes 40 MiB to import.
    import onnx_ir as ir

    values: dict[str, ir.Value] = defaultdict(ir.Value)
    skeleton = [
        ir.Node(
            "",
            "",
            [values[name] for name in names],
            outputs=[values[name] for name in node.output if name],
            name=str(at),
        )
        for at, (node, names) in enumerate(zip(nodes, needs))
    ]
    graph = ir.Graph([], [], nodes=skeleton)
    try:
        graph.sort()
    except ValueError:
        raise InvalidGraph("a node of the model depends on its own result") from None
    return [nodes[int(each.name or 0)] for each in graph]
