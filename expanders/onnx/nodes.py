"""One node's way through the core: to its adapter's graph, lowered, and written as ONNX nodes."""

from __future__ import annotations

from collections.abc import Collection

from onnx import NodeProto, numpy_helper

from expanders.expansion.annotations import AnyTensor
from expanders.expansion.call import Call
from expanders.expansion.op import Op
from expanders.expansion.pipeline import expand_call
from expanders.ir import dtypes, sizes
from expanders.ir.node import TensorType
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.adapting import ADAPTERS
from expanders.onnx.emitter import Emitter, Value
from expanders.onnx.inference import Scope
from expanders.onnx.spelling import write
from expanders.onnx.steps import Place, place, type_of
from expanders.onnx.target import OnnxTarget
from expanders.onnx.type_protos import dims_of, tensor_type
from expanders.onnx.writer import Writer
from expanders.passes.lower import lower
from expanders.support.errors import Declined

# The core has no 4-bit types, so those arrive widened.
_WIDENED = {"int4": "int8", "uint4": "int8"}


class _Adapted(Op):
    """A node as an op of the tensors that it is given, whose results are those that the model reads."""

    def __init__(self, node: NodeProto, scope: Scope, read: Collection[str]) -> None:
        super().__init__(node.op_type)
        self.node, self.adapter = node, ADAPTERS[protos.op_id(node)]
        self.settings, self.inputs = protos.attrs_of(node), list(node.input)
        self._take_constant_inputs_as_attrs(scope)
        self.wanted = [at for at, name in enumerate(node.output) if name and name in read]
        self.returns = ",".join(f"y{at}: {self._dtype_of_result(at, scope)}" for at in self.wanted)

    def _take_constant_inputs_as_attrs(self, scope: Scope) -> None:
        """Later opsets have made inputs of attrs such as axes."""
        schema = protos.schema_of(self.node, scope.opsets)
        for at, (name, formal) in enumerate(zip(self.inputs, schema.inputs if schema else ())):
            if name and formal.name in self.adapter.attrs:
                tensor = scope.small_constant(name)
                if tensor is None and dims_of(scope.types[name]) != (0,):
                    raise Declined(f"its input {formal.name} is not a constant")
                values = [] if tensor is None else numpy_helper.to_array(tensor).ravel().tolist()
                self.settings[formal.name], self.inputs[at] = tuple(values), ""

    def _dtype_of_result(self, position: int, scope: Scope) -> str:
        source = self.adapter.dtypes[position] if position < len(self.adapter.dtypes) else ""
        for parameter, name in zip(self.adapter.inputs, self.inputs):
            if parameter.name == source:
                return _tensor_type(name, scope).dtype
        if source in self.adapter.attrs:
            return protos.dtype_name(self.settings.get(source, self.adapter.attrs[source].default))
        return source if source in dtypes.ALL else ""

    def construct(self, *tensors: AnyTensor) -> list[Tensor]:
        given = iter(tensors)
        results = self.adapter([next(given) if name else None for name in self.inputs], self.settings)
        for at, name in enumerate(self.node.output):
            if name and (at >= len(results) or results[at] is None):
                raise Declined(f"output {at} is not supported")
        return [result for at, result in enumerate(results) if at in self.wanted and result is not None]


def expand_node(
    node: NodeProto, read: Collection[str], scope: Scope, target: OnnxTarget, emitter: Emitter
) -> None:
    """Emits the node's expansion, and declares its outputs. If it is declined, the scope is as it was."""
    op = _Adapted(node, scope, read if any(name in read for name in node.output) else node.output)
    names = list(filter(None, op.inputs))
    token = place.set(Place(target, scope))
    try:
        graph = expand_call(Call(op, [_tensor_type(name, scope) for name in names], {}, None, None))
    finally:
        place.reset(token)

    def origin_in_model(size: str) -> tuple[Value, int] | None:
        name, axis = scope.origins.get(size, ("", 0))
        return (emitter.given(name, _stored_dtype(name, scope)), axis) if name else None

    writer = Writer(emitter, origin_in_model)
    given = [emitter.given(name, _stored_dtype(name, scope)) for name in names]
    inputs = [emitter.cast(value, tensor.dtype) for value, tensor in zip(given, graph.inputs)]
    outputs = [node.output[at] for at in op.wanted]
    for name, value in zip(outputs, write(lower(graph, target), inputs, writer)):
        emitter.name(value, name)
    if protos.schema_of(node, scope.opsets):
        # Only ONNX allows that a named size may be a 1 that is broadcast.
        scope.carry(node, only=outputs)
    for name, result in zip(outputs, graph.outputs):
        if name not in scope.types.maps[0] or dims_of(scope.types[name]) is None:
            scope.declare(name, type_of(result))


def declare_first_result(node: NodeProto, scope: Scope) -> None:
    """Of a node that was declined, its adapter still tells this much, so that those after it need not be."""
    adapter, name = ADAPTERS.get(protos.op_id(node)), next(iter(node.output), "")
    if adapter is None or not name or scope.types[name].WhichOneof("value"):
        return
    named = dict(zip((each.name for each in adapter.inputs), node.input))
    source = named.get(adapter.dtypes[0]) if adapter.dtypes else next(iter(node.input), None)
    elem_type = scope.types[source].tensor_type.elem_type if source else 0
    if elem_type and protos.dtype_name(elem_type) in dtypes.FLOATS:
        scope.declare(name, tensor_type(elem_type, None))


def _stored_dtype(name: str, scope: Scope) -> str:
    elem_type = scope.types[name].tensor_type.elem_type if name else 0
    if not elem_type:
        raise Declined("the type of an input is unknown")
    return protos.dtype_name(elem_type)


def _tensor_type(name: str, scope: Scope) -> TensorType:
    dtype = _stored_dtype(name, scope)
    dtype = _WIDENED.get(dtype, dtype)
    if dtype not in dtypes.REALS | dtypes.BOOLS:
        raise Declined(f"an input of {dtype} is not supported")
    dims = dims_of(scope.types[name])
    if dims is None:
        return TensorType(UNKNOWN_RANK, dtype)
    # Our ops take no tensor that is known to be empty, but any named size may turn out to be 0.
    named = [scope.fresh_name() if dim == 0 else dim for dim in dims]
    return TensorType(tuple(dim if isinstance(dim, int) else sizes.named(str(dim)) for dim in named), dtype)
