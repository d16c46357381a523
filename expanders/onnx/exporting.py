"""A graph of ours as an ONNX model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

import onnx
from onnx import ModelProto, ValueInfoProto, helper

import expanders
from expanders import primitives as p
from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.names import of_call
from expanders.expansion.options import Options
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.onnx import protos
from expanders.onnx.emitter import Emitter, Names
from expanders.onnx.spelling import write
from expanders.onnx.target import OnnxTarget
from expanders.onnx.writer import Writer
from expanders.passes.finalize import defer_writes
from expanders.passes.lower import lower
from expanders.support.errors import Declined, InvalidSetting
from expanders.targets.target import Target

DEFAULT_OPSET = 18
_FIRST_OPSET = 11


class _Unlowered(Target):
    """Takes every node as it is, so that a reply for it is the graph with only its fused ops expanded."""

    def objection(self, node: Node) -> None:
        return None


UNLOWERED = _Unlowered("onnx-core", BUILT_IN)


def export(request_or_graph: Any, opset: int = DEFAULT_OPSET, *, without: Iterable[str] = ()) -> ModelProto:
    """The model of a request or a composite graph, given as JSON values."""
    target = target_at(opset, without)
    return model_of(expansion_of(request_or_graph, Options(target=UNLOWERED)), target)


def target_at(opset: int, without: Iterable[str]) -> OnnxTarget:
    last = onnx.defs.onnx_opset_version()
    if not _FIRST_OPSET <= opset <= last:
        raise InvalidSetting(f"the opset must be from {_FIRST_OPSET} to {last}, got {opset}")
    return OnnxTarget("onnx-core", opset, without)


def model_of(expansion: Expansion, target: OnnxTarget) -> ModelProto:
    """Its outputs are the graph's, and then the new value of each input that is written."""
    reply = expansion.graph
    if any(each.dtype in dtypes.COMPLEXES for each in (*reply.inputs, *reply.nodes)):
        raise Declined("ONNX has no arithmetic on complex numbers")
    if any(each.shape == shapes.UNKNOWN_RANK for each in reply.inputs):
        raise Declined("an input of a model must have a rank, and one is unknown ([-2])")
    names = Names()
    given = of_call(expansion.call, reply)
    input_names = _named(reply.inputs, given.inputs, "input", names)
    output_names = _named(reply.outputs, given.outputs, "output", names)

    graph = defer_writes(rewrite(reply, _as_numpy_would), target)
    written = [at for at, each in enumerate(graph.inputs) if each in graph.writes]
    output_names += [names.fresh(f"new_{input_names[at]}") for at in written]
    results = [*graph.outputs, *(graph.writes[graph.inputs[at]] for at in written)]
    graph = lower(Graph(graph.inputs, graph.nodes, results), target)

    emitter = Emitter(target.opset, target.without, names)
    writer = Writer(emitter)
    inputs = [
        writer.reshape(emitter.given(name, each.dtype), shapes.stored(each.shape), each.shape)
        for name, each in zip(input_names, graph.inputs)
    ]
    for name, each, value in zip(output_names, graph.outputs, write(graph, inputs, writer)):
        emitter.name(writer.reshape(value, each.shape, shapes.stored(each.shape)), name)
    dimensions: dict[sizes.Size, str] = {}
    sources, sinks = (
        [_declared(name, tensor, dimensions) for name, tensor in zip(*side)]
        for side in ((input_names, graph.inputs), (output_names, graph.outputs))
    )
    title = expansion.call.cell.name if expansion.call else reply.op or "main"
    imports = protos.imports_of({protos.STANDARD: target.opset})
    return helper.make_model(
        helper.make_graph(emitter.finish(), title, sources, sinks),
        opset_imports=imports,
        ir_version=helper.find_min_ir_version_for(imports),
        producer_name="gkernel",
        producer_version=expanders.__version__,
    )


def _named(tensors: Sequence[Tensor], preferred: Sequence[str], role: str, names: Names) -> list[str]:
    return [
        names.fresh(preferred[at] if at < len(preferred) else tensor.name or f"{role}_{at}")
        for at, tensor in enumerate(tensors)
    ]


def _declared(name: str, tensor: Tensor, dimensions: dict[sizes.Size, str]) -> ValueInfoProto:
    """An unknown size is named for the first axis that has it. A scalar is [1], as on the wire."""
    dims = [
        dimensions.setdefault(size, f"{name}_dim{axis}") if isinstance(size, sizes.Size) else size
        for axis, size in enumerate(shapes.stored(tensor.shape))
    ]
    return helper.make_tensor_value_info(name, protos.elem_type_of(tensor.dtype), dims)


def _as_numpy_would(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """Our extremes are NaN where an element is, and onnxruntime's pass over it."""
    if (
        node.primitive not in (p.ReduceMax, p.ReduceMin, p.Argmax, p.Argmin)
        or operands[0].dtype not in dtypes.FLOATS
    ):
        return _with_true_ranks(node, operands)
    (x,), over = operands, node.primitive.own(node.attrs)
    nans = p.IsNan(x).astype("float32")
    if_any = nan if node.dtype in dtypes.FLOATS else p.Argmax(nans, **over)
    return p.Select(p.ReduceMax(nans, **over) > 0, if_any, node.primitive(x, **over)).reshape(node.shape)


def _with_true_ranks(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """A reply does not tell a scalar from a vector of one element, and ONNX does."""
    if (
        not node.primitive.is_builtin
        or node.primitive.has_effect
        or not any(each.shape in ((), (1,)) for each in operands)
    ):
        return None
    if node.primitive in (p.Concat, p.StridedSlice, p.PadAkg, p.UnPadAkg, p.Transpose):
        operands = tuple(each.reshape(shapes.stored(each.shape)) for each in operands)
    result: Tensor = node.primitive.emit(operands, node.attrs)
    if node.value is not None:
        result.value = node.value
    return result if len(result.shape) == len(node.shape) else result.reshape(node.shape)
