"""The bodies of a model's own functions, and of the ops that ONNX defines by one."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto

from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.onnx import protos
from expanders.onnx.nodes import Frame, OnnxOp
from expanders.onnx.protos import STANDARD, Operator
from expanders.onnx.reader import Reader, check_opset
from expanders.support.errors import InvalidGraph

# A function's domain, name and overload.
FunctionId = tuple[str, str, str]


def called_by(node: NodeProto) -> FunctionId:
    return node.domain, node.op_type, node.overload


class Functions:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.own = {(each.domain, each.name, each.overload): each for each in reader.model.functions}
        nodes = {name: list(protos.nested(function.node)) for name, function in self.own.items()}
        calls = {
            name: [each for each in map(called_by, body) if each in nodes] for name, body in nodes.items()
        }
        # For each function, with all that it calls inlined: how many nodes it has, and their ops.
        self.counts: dict[FunctionId, int] = {}
        self.operators: dict[FunctionId, set[Operator]] = {}
        try:
            order = list(TopologicalSorter(calls).static_order())
        except CycleError:
            raise InvalidGraph("one of the model's functions calls itself") from None
        for name in order:
            opsets = self._opsets(self.own[name])
            self.counts[name] = len(nodes[name]) + sum(self.counts[each] for each in calls[name])
            self.operators[name] = {
                protos.operator_of(node, opsets) for node in nodes[name] if called_by(node) not in nodes
            }.union(*[self.operators[each] for each in calls[name]])
        self._bodies: dict[int, Graph] = {}
        self._instances: dict[tuple[bytes, bytes], GraphProto] = {}

    def _opsets(self, function: FunctionProto) -> dict[str, int]:
        return {**self._reader.opsets, **protos.opsets_of(function)}

    def name_of(self, op: OnnxOp) -> FunctionId | None:
        """The model's own function that the node calls, unless an adapter stands for it."""
        name = called_by(op.proto) if op.proto and not (op.adapter or op.subgraphs) else None
        return name if name in self.own else None

    def body(self, op: OnnxOp, origin: int) -> Graph | None:
        """What the node calls, as a graph of the node's operands and results."""
        if origin not in self._bodies:
            name = self.name_of(op)
            function = self.own[name] if name else _standard_function(op)
            if function is None or op.proto is None:
                return None
            opsets = self._opsets(function)
            check_opset(opsets[STANDARD])
            self._bodies[origin] = self._reader.read(Frame("", self._instance(op.proto, function)), opsets)
        return self._bodies[origin]

    def _instance(self, node: NodeProto, function: FunctionProto) -> GraphProto:
        call = NodeProto()
        call.CopyFrom(node)
        call.name = ""
        call.input[:] = [name and f"input {at}" for at, name in enumerate(node.input)]
        call.output[:] = [f"output {at}" for at in range(len(function.output))]
        wanted = [new for new, name in zip(call.output, node.output) if name]
        if len(node.input) > len(function.input) or len(wanted) < sum(map(bool, node.output)):
            raise InvalidGraph(f"a call of {function.name} has more inputs or outputs than the function")
        key = call.SerializeToString() + str(wanted).encode(), function.SerializeToString()
        if key not in self._instances:
            sides = ([ValueInfoProto(name=name) for name in names if name] for names in (call.input, wanted))
            model = ModelProto(
                ir_version=onnx.IR_VERSION,
                opset_import=function.opset_import,
                functions=[function],
                graph=GraphProto(node=[call], input=next(sides), output=next(sides)),
            )
            self._instances[key] = _inlined(model)
        return self._instances[key]


def _inlined(model: ModelProto) -> GraphProto:
    import onnx_ir as ir
    from onnx_ir.passes.common import InlinePass, NameFixPass

    try:
        inlined = NameFixPass()(InlinePass()(ir.from_proto(model))).model
        graph: GraphProto = ir.to_proto(inlined.graph)
    except (RuntimeError, ValueError) as error:
        raise InvalidGraph(f"the function {model.functions[0].name} cannot be inlined: {error}") from None
    return graph


def _standard_function(op: OnnxOp) -> FunctionProto | None:
    schema: Any = op.operator.schema
    if schema is None or op.adapter or op.subgraphs or op.proto is None:
        return None
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    if not versions or not all(each.dtype for each in op.use.types):
        return None
    version = max((each for each in versions if each <= op.operator.opset), default=min(versions))
    if schema.function_opset_versions:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [each.SerializeToString() for each in _type_protos(op.use.inputs, op.use.types)]
        text = schema.get_context_dependent_function_with_opset_version(
            version, op.proto.SerializeToString(), types
        )
    function: FunctionProto = FunctionProto.FromString(text)
    function.domain, function.name = op.proto.domain, op.proto.op_type
    # The inliner knows nothing of the schema's defaults.
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.type]
    function.attribute[:] = sorted({*function.attribute} - {each.name for each in defaults})
    function.attribute_proto.extend(defaults)
    return function if function.node else None


def _type_protos(given: Sequence[bool], types: Sequence[TensorType]) -> list[onnx.TypeProto]:
    known = iter([protos.type_proto(each.dtype, protos.numbers_in(each.shape)) for each in types])
    return [next(known) if is_given else onnx.TypeProto() for is_given in given]
