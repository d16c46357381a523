"""A graph of ONNX nodes and constants, written down as a model. What it was read from keeps all the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Callable

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from expanders.ir import dtypes, sizes
from expanders.ir.arrays import Data
from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.functions import called_by
from expanders.onnx.nodes import Frame, OnnxOp
from expanders.onnx.protos import STANDARD
from expanders.onnx.storage import ModelFile, Stored, Written
from expanders.primitives.constants import Constant
from expanders.support.errors import Declined, brief
from expanders.targets.target import Target

# A new constant of more elements is an initializer, and a smaller one a node.
_LARGEST_IN_A_NODE = 256
# What an onnxruntime session names the constants of its own fusions. It will not load a model that has one
# already if it makes that fusion again, as it may once other nodes have been expanded.
_TAKEN_BY_SESSIONS = re.compile(r"gemm_(input|output)_shape\w*")


class Names:
    """Hands out names that nothing in the model has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._uses:
            name = f"{stem}_{self._uses[stem]}"
            self._uses[stem] += 1
        self._uses[name] = 1
        return name


class _Scope:
    """One graph, as far as it has been written."""

    def __init__(self, frame: Frame, outer: _Scope | None) -> None:
        self.frame, self.outer = frame, outer
        self.nodes: list[NodeProto] = []
        self.names: dict[Tensor | Data, str] = {}
        self.types: dict[str, TensorType] = {}
        # The values whose dtype nothing but the model can tell.
        self.undeclared: set[str] = set()
        self.weights: dict[str, str] = {}

    def chain(self) -> list[_Scope]:
        return [self, *(self.outer.chain() if self.outer else ())]


class Writer:
    """`source_of` gives the node that an origin stands for, whose name and metadata go to its expansion.

    `labels` are the model's names for the sizes of its inputs. With `keeps_unused`, weights that nothing
    read are written too.
    """

    def __init__(
        self,
        original: ModelProto,
        target: Target,
        names: Names,
        source_of: Callable[[tuple[int, str]], NodeProto],
        labels: Mapping[Any, str],
        keeps_unused: bool = False,
    ) -> None:
        assert target.opset is not None
        self._original, self._target, self._opset, self._names = original, target, target.opset, names
        self._source_of, self._labels, self._keeps_unused = source_of, dict(labels), keeps_unused
        self._node_names: set[str] = set()
        self._opsets: dict[str, int] = {}
        self._new_weights: list[TensorProto] = []
        self._computed: dict[str, Data] = {}
        self._has_new_nodes = self._has_newer_dtypes = False

    def write(
        self, graph: Graph, frame: Frame, output_names: Sequence[str], file: ModelFile | None = None
    ) -> Written:
        model = ModelProto()
        for field, value in self._original.ListFields():
            if field.name != "graph":
                model.MergeFrom(ModelProto(**{field.name: value}))
        self._has_new_nodes = any(
            not each.primitive.is_verbatim for each in graph.nodes if each.primitive is not Constant
        )
        self._write_graph(model.graph, graph, _Scope(frame, None), output_names, ())
        own = protos.opsets_of(self._original).get(STANDARD)
        self._write_functions_and_imports(model)
        lowest = helper.find_min_ir_version_for(list(model.opset_import), ignore_unknown=True)
        if own not in (None, self._opset) or not model.ir_version:
            model.ir_version = max(lowest, 8 if model.functions else 0)
        elif self._has_newer_dtypes:
            # onnxruntime's quantizers raise a model's opset, and leave an IR version with no 4-bit types.
            model.ir_version = max(lowest, model.ir_version)
        model.graph.initializer.extend(self._new_weights)
        self._list_weights_as_inputs(model)
        return Written(model, self._computed, file)

    def _write_graph(
        self,
        proto: GraphProto,
        graph: Graph,
        scope: _Scope,
        output_names: Sequence[str],
        captured: Sequence[str],
    ) -> None:
        old = scope.frame.proto or GraphProto(name=scope.frame.attr)
        formal = graph.inputs[: len(graph.inputs) - len(captured)]
        scope.names.update(zip(graph.inputs[len(formal) :], captured))

        def unshadowing(name: str) -> str:
            return self._names.fresh(name) if name in captured else name

        for tensor in formal:
            self._define(scope, tensor, unshadowing(tensor.name) or self._names.fresh("input"))
        wanted = self._result_names(graph, output_names, unshadowing)
        for node in graph.nodes:
            if node.primitive is not Constant:
                self._write_node(scope, node, wanted)
            elif isinstance(node.attrs["data"], Stored):
                self._constant(scope, node.attrs["data"], node)
        outputs = [
            self._output(scope, y, name if scope.names.get(y) == name else unshadowing(name))
            for y, name in zip(graph.outputs, output_names)
        ]
        for field, value in old.ListFields():
            if field.name not in ("node", "initializer", "input", "output", "value_info"):
                proto.MergeFrom(GraphProto(**{field.name: value}))
        proto.node.extend(scope.nodes)
        self._write_weights(proto, old, scope)
        is_top = scope.outer is None
        stated = {each.name: each for each in old.input}
        proto.input.extend(self._declared(x, scope.names[x], stated.get(x.name), is_top) for x in formal)
        stated = {each.name: each for each in old.output}
        proto.output.extend(
            self._declared(y, name, stated.get(own), is_top)
            for y, name, own in zip(graph.outputs, outputs, output_names)
        )
        for entry in old.value_info:
            if entry.name in scope.types and self._is_derived(entry, scope.types[entry.name]):
                proto.value_info.append(entry)
            elif entry.name in scope.undeclared and (dtype := protos.dtype_of(entry.type)):
                proto.value_info.append(ValueInfoProto(name=entry.name, type=protos.type_proto(dtype)))

    def _result_names(
        self, graph: Graph, output_names: Sequence[str], unshadowing: Callable[[str], str]
    ) -> dict[Tensor, str]:
        """A result keeps its name, unless it has become an output of another."""
        results = [each for node in graph.nodes if node.primitive is not Constant for each in node.results]
        named = dict(reversed(list(zip(graph.outputs, output_names))))
        named.update((y, name) for y, name in zip(graph.outputs, output_names) if y.name == name)
        reserved = set(output_names)
        wanted = {y: named.get(y, "" if y.name in reserved else y.name) for y in results}
        return {y: unshadowing(name) for y, name in wanted.items() if name}

    def _define(self, scope: _Scope, tensor: Tensor, name: str) -> str:
        scope.names[tensor], scope.types[name] = name, tensor.type
        return name

    def _new_node(self, op_type: str, owner: Tensor) -> NodeProto:
        source = self._source_of(owner.origin) if owner.origin else NodeProto()
        stem = source.name or next(filter(None, source.output), "")
        node = NodeProto(op_type=op_type, name=self._names.fresh(f"{stem}/{op_type}" if stem else op_type))
        node.metadata_props.extend(source.metadata_props)
        if source.doc_string:
            node.doc_string = source.doc_string
        return node

    def _write_node(self, scope: _Scope, node: Tensor, wanted: Mapping[Tensor, str]) -> None:
        op: OnnxOp = node.primitive
        operands = [self._name_of(scope, each, node) for each in node.operands]
        if op.proto is None:
            proto = self._new_node(op.operator.op_type, node)
        else:
            proto = NodeProto()
            proto.CopyFrom(op.proto)
            if proto.name in self._node_names:
                proto.name = self._names.fresh(proto.name)
            self._node_names.update([proto.name] if proto.name else ())
        if not op.is_verbatim:
            attrs = op.attr_protos(node.attrs)
            del proto.attribute[:]
            proto.attribute.extend(attrs)
        given, results = iter(operands), iter(node.results)
        proto.input[:] = [next(given) if is_given else "" for is_given in op.use.inputs]
        captured = list(given)
        self._write_subgraphs(scope, proto, op, captured)
        del proto.output[:]
        for is_given in op.use.outputs:
            result = next(results) if is_given else None
            if result is None:
                proto.output.append("")
                continue
            is_first = op.proto is None and result is node
            name = wanted.get(result) or (
                proto.name if is_first else self._names.fresh(proto.name or proto.op_type)
            )
            proto.output.append(self._define(scope, result, name))
            if op.operator.schema is None:
                scope.undeclared.add(name)
        self._opsets.setdefault(op.operator.domain, op.operator.opset)
        scope.nodes.append(proto)

    def _write_subgraphs(self, scope: _Scope, proto: NodeProto, op: OnnxOp, captured: Sequence[str]) -> None:
        if not op.is_verbatim:
            proto.attribute.extend(
                AttributeProto(name=frame.attr, type=AttributeProto.GRAPH, g=GraphProto())
                for frame in op.frames
            )
        for place, graph, frame in zip(protos.subgraphs(proto), op.subgraphs, op.frames):
            stated = [each.name for each in frame.proto.output] if frame.proto else []
            output_names = stated or [self._names.fresh("output") for _ in graph.outputs]
            place.Clear()
            self._write_graph(place, graph, _Scope(frame, scope), output_names, captured)

    def _name_of(self, scope: _Scope, tensor: Tensor, user: Tensor) -> str:
        if tensor in scope.names:
            return scope.names[tensor]
        return self._constant(scope, _data_in(tensor), user)

    def _constant(self, scope: _Scope, data: Data, user: Tensor, name: str = "") -> str:
        """A constant of the model stays where and as it was. Any other is written before its first use."""
        # Under x64quantprecision, onnxruntime fails to load two nodes that share a zero point of int8.
        is_shared = data.dtype != "int8" or data.name or not data.is_cheap
        for each in scope.chain() if not name and is_shared else ():
            if data in each.names:
                return each.names[data]
            if isinstance(data, Stored) and data.home is each.frame:
                return self._stored(each, data)
            sparse = each.frame.proto.sparse_initializer if each.frame.proto else ()
            if data.name and any(data.name == tensor.values.name for tensor in sparse):
                return data.name
        node = self._new_node("Constant", user)
        self._has_newer_dtypes |= data.dtype not in dtypes.ALL and data.dtype != "object"
        is_named_weight = bool(data.name) and not isinstance(data, Stored)
        name = scope.names[data] = name or (data.name if is_named_weight else node.name)
        # Before opset 9 a Constant holds only floats.
        is_weight = (
            is_named_weight or (data.size > _LARGEST_IN_A_NODE and data.dtype != "object") or self._opset < 9
        )
        if isinstance(data, Stored):
            tensor = TensorProto()
            tensor.CopyFrom(data.tensor)
        elif is_weight and data.size > _LARGEST_IN_A_NODE:
            tensor = TensorProto(data_type=protos.elem_type_of(data.dtype), dims=data.shape)
            self._computed[name] = data
        else:
            tensor = numpy_helper.from_array(data.read())
        if is_weight:
            tensor.name = name
            self._new_weights.append(tensor)
        else:
            self._check_dtype("Constant", data.dtype)
            node.output.append(name)
            node.attribute.append(helper.make_attribute("value", tensor))
            scope.nodes.append(node)
        return name

    def _check_dtype(self, op_type: str, dtype: str) -> None:
        """Exporters wrote integer Constants before opset 9 allowed them, and those are left as they are."""
        schema = protos.Operator(protos.STANDARD, op_type, max(self._opset, 9)).schema
        if schema and dtype and not protos.allows(schema, schema.outputs[0], dtype):
            raise Declined(f"opset {self._opset} has no {op_type} of {dtype}")

    def _stored(self, scope: _Scope, data: Stored) -> str:
        name = data.name
        if data.node is None:
            is_taken = self._has_new_nodes and _TAKEN_BY_SESSIONS.fullmatch(name)
            name = scope.weights[data.name] = self._names.fresh(f"saved_{name}") if is_taken else name
        else:
            self._check_dtype("Constant", data.dtype)
            scope.nodes.append(NodeProto())
            scope.nodes[-1].CopyFrom(data.node)
            self._node_names.add(data.node.name)
            if self._opset < 12 and data.node.attribute[0].name != "value":
                scope.nodes[-1].attribute[0].CopyFrom(helper.make_attribute("value", data.tensor))
        scope.names[data], scope.types[name] = name, TensorType(data.shape, data.dtype)
        return name

    def _output(self, scope: _Scope, tensor: Tensor, name: str) -> str:
        """A value that has to keep another name is copied."""
        if scope.names.get(tensor) == name or name in scope.types:
            return name
        if tensor not in scope.names:
            data = _data_in(tensor)
            if data.size <= _LARGEST_IN_A_NODE and self._opset >= 9 and not isinstance(data, Stored):
                scope.types[name] = tensor.type
                return self._constant(scope, data, tensor, name)
        source = self._name_of(scope, tensor, tensor)
        op_type = next((each for each in ("Identity", "Cast") if each in self._target.primitives), None)
        if op_type is None:
            raise Declined(
                f"target {self._target.name} cannot copy an output; adding Identity would unblock it"
            )
        self._check_dtype(op_type, tensor.dtype)
        node = self._new_node(op_type, tensor)
        node.input.append(source)
        node.output.append(name)
        if op_type == "Cast":
            node.attribute.append(helper.make_attribute("to", protos.elem_type_of(tensor.dtype)))
        scope.nodes.append(node)
        scope.types[name] = tensor.type
        return name

    def _write_weights(self, proto: GraphProto, old: GraphProto, scope: _Scope) -> None:
        read = (
            {each.name for each in old.output}.union(*map(protos.reads, old.node))
            if self._keeps_unused
            else None
        )
        defaults = {each.name for each in old.input} if self._original.ir_version > 3 else set()
        for tensor in old.initializer:
            is_unused = (
                read is not None and tensor.name not in read and not _TAKEN_BY_SESSIONS.fullmatch(tensor.name)
            )
            if (
                tensor.name in scope.weights
                or tensor.name in defaults
                or is_unused
                or self._original.training_info
            ):
                proto.initializer.append(tensor)
                proto.initializer[-1].name = scope.weights.get(tensor.name, tensor.name)

    def _list_weights_as_inputs(self, model: ModelProto) -> None:
        """Up to IR version 3 every initializer is an input too."""
        if model.ir_version > 3:
            return
        graph, order = model.graph, {each.name: at for at, each in enumerate(self._original.graph.input)}
        listed = [*graph.input]
        listed += [
            helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in graph.initializer
        ]
        del graph.input[:]
        graph.input.extend(sorted(listed, key=lambda each: order.get(each.name, len(order))))

    def _declared(
        self, tensor: Tensor, name: str, stated: ValueInfoProto | None, is_top: bool
    ) -> ValueInfoProto:
        """What was stated stays, but for the sizes that have been fixed, and what is known to be false."""
        numbers = protos.numbers_in(tensor.shape)
        if stated is None:
            dims = numbers and [
                self._labels.setdefault(sizes.key(size), f"{name}_dim{axis}") or None
                if number is None
                else number
                for axis, (size, number) in enumerate(zip(tensor.shape, numbers))
            ]
            # onnxruntime must be told that a Loop's counter and condition are scalars.
            shown = dims if is_top or not dims else None
            return ValueInfoProto(name=name, type=protos.type_proto(tensor.dtype, shown))
        stated_dtype = protos.dtype_of(stated.type)
        is_narrowed = (stated_dtype, tensor.dtype) == ("int64", "int32") and self._target.narrows_indices
        if is_top and tensor.dtype and stated_dtype not in ("", tensor.dtype) and not is_narrowed:
            raise Declined(f"{brief(name)} is declared as {stated_dtype}, and would be {tensor.dtype}")
        declared = ValueInfoProto()
        declared.CopyFrom(stated)
        declared.name, stated_dims = name, protos.dims_of(stated.type)
        if is_narrowed:
            declared.type.tensor_type.elem_type = protos.elem_type_of("int32")
        if not is_top or numbers is None or not stated.type.HasField("tensor_type"):
            return declared
        if stated_dims is None or len(stated_dims) != len(numbers):
            if stated_dims is not None or None not in numbers:
                declared.type.CopyFrom(protos.type_proto(tensor.dtype, numbers))
            return declared
        for dim, own, number in zip(declared.type.tensor_type.shape.dim, stated_dims, numbers):
            if number is not None and number != own and (type(own) is int or not self._keeps_unused):
                dim.dim_value = number
        return declared

    def _is_derived(self, entry: ValueInfoProto, derived: TensorType) -> bool:
        dims = protos.dims_of(entry.type)
        if protos.dtype_of(entry.type) != derived.dtype or not entry.type.HasField("tensor_type"):
            return False
        if dims is None or protos.numbers_in(derived.shape) is None or len(dims) != len(derived.shape):
            return dims is None
        return all(
            dim in ("", size if type(size) is int else self._labels.get(sizes.key(size)))
            for dim, size in zip(dims, derived.shape)
        )

    def _write_functions_and_imports(self, model: ModelProto) -> None:
        """A function goes with its last call, and an import with its last node."""
        own = {(each.domain, each.name, each.overload): each for each in self._original.functions}
        needed, pending = set(), list(protos.nested(model.graph.node))
        ever_called = set(map(called_by, protos.all_nodes(self._original)))
        for name, function in own.items():
            ops = [
                protos.operator_of(node, protos.opsets_of(function)) for node in protos.nested(function.node)
            ]
            is_plain = all(each.title in self._target.primitives for each in ops)
            if (
                self._keeps_unused
                and name not in ever_called
                and is_plain
                and protos.opsets_of(function).get(STANDARD, self._opset) == self._opset
            ):
                needed.add(name)
        while pending:
            name = called_by(pending.pop())
            if name in own and name not in needed:
                needed.add(name)
                pending += protos.nested(own[name].node)
        del model.functions[:]
        model.functions.extend(function for name, function in own.items() if name in needed)
        for function in model.functions:
            used = {protos.domain_of(node.domain) for node in protos.nested(function.node)} | {STANDARD}
            imports = [each for each in function.opset_import if protos.domain_of(each.domain) in used]
            del function.opset_import[:]
            function.opset_import.extend(imports)
        used = {protos.domain_of(node.domain) for node in protos.all_nodes(model)} | {STANDARD}
        used |= {each.domain for each in model.functions}
        imports = [
            each
            for each in model.opset_import
            if protos.domain_of(each.domain) in used or model.training_info
        ]
        missing = {STANDARD: self._opset, **{key: max(value, 1) for key, value in self._opsets.items()}}
        for each in imports:
            missing.pop(protos.domain_of(each.domain), None)
        del model.opset_import[:]
        model.opset_import.extend([*imports, *protos.imports_of(missing)])
        for each in model.opset_import:
            if protos.domain_of(each.domain) == STANDARD:
                each.version = self._opset


def _data_in(tensor: Tensor) -> Data:
    data: Data = Data.of(tensor.value, tensor.dtype) if tensor.is_constant else tensor.attrs["data"]
    return data
