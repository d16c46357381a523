"""What a request or a composite graph means, said so that an ONNX runtime computes the same."""

from __future__ import annotations

from math import nan

from expanders import primitives as p
from expanders.ir import dtypes, shapes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.rewrite import inline
from expanders.ir.tensor import Tensor
from expanders.passes.finalize import defer_writes
from expanders.support.errors import Declined


def in_onnx_terms(graph: Graph) -> Graph:
    """A scalar input or output is [1], as on the wire. A written input's new value is a further output."""
    if any(each.dtype in dtypes.COMPLEXES for each in (*graph.inputs, *graph.nodes)):
        raise Declined("ONNX has no arithmetic on complex numbers")
    if any(each.shape == shapes.UNKNOWN_RANK for each in graph.inputs):
        raise Declined("an input of a model must have a rank, and one is unknown ([-2])")
    graph = defer_writes(graph)
    inputs = [Tensor(shapes.stored(each.shape), each.dtype) for each in graph.inputs]
    with Builder() as builder:
        given = [new.reshape(old.shape) if not old.shape else new for new, old in zip(inputs, graph.inputs)]
        outputs, writes = inline(graph, given, _as_numpy_would)
        outputs = [
            y if y.shape else y.reshape((1,)) for y in (*outputs, *[writes[at] for at in sorted(writes)])
        ]
    for at, (new, old) in enumerate(zip(inputs, graph.inputs)):
        new.name, new.notes = old.name, {"is_written": at in writes}
    return built(builder, inputs, outputs)


def _as_numpy_would(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """Our extremes are NaN where an element is, and onnxruntime's pass over it."""
    if (
        node.primitive not in (p.ReduceMax, p.ReduceMin, p.Argmax, p.Argmin)
        or operands[0].dtype not in dtypes.FLOATS
    ):
        return _with_true_ranks(node, operands)
    (x,), over = operands, node.primitive.own(node.attrs)
    nans = p.IsNan(x).astype("float16" if x.dtype == "float16" else "float32")
    if_any = nan if node.dtype in dtypes.FLOATS else p.Argmax(nans, **over)
    return p.Select(p.ReduceMax(nans, **over) > 0, if_any, node.primitive(x, **over)).reshape(node.shape)


def _with_true_ranks(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    """A reply does not tell a scalar from a vector of one element, and ONNX does."""
    if not node.primitive.is_builtin or not any(each.shape in ((), (1,)) for each in operands):
        return None
    if node.primitive in (p.Concat, p.StridedSlice, p.PadAkg, p.UnPadAkg, p.Transpose):
        operands = tuple(each.reshape(shapes.stored(each.shape)) for each in operands)
    result: Tensor = node.primitive.emit(operands, node.attrs)
    if node.value is not None:
        result.value = node.value
    return result if len(result.shape) == len(node.shape) else result.reshape(node.shape)
