"""Pairs of primitives that ONNX says in fewer steps, by which runtimes also know a normalization."""

from __future__ import annotations

from math import prod
from typing import Callable

from expanders import primitives as p
from expanders.ir import shapes
from expanders.ir.node import Node
from expanders.onnx.emitter import Value
from expanders.onnx.writer import Writer, axis_in

# An adapter hands these to an op for a weight or a bias that the node has in another shape, or not at all.
_NEUTRAL = {p.Mul: 1, p.Add: 0}


def idiom(w: Writer, node: Node, value_of: Callable[[Node], Value]) -> Value | None:
    """The first of the pair has been written already, and is dropped unless something else needs it."""
    if node.dtype not in ("float32", "float64"):
        return None
    if node.primitive in _NEUTRAL:
        x, y = node.operands
        if y.value == _NEUTRAL[node.primitive] and shapes.same(
            x.shape[len(x.shape) - len(y.shape) :], y.shape
        ):
            return value_of(x)
    if node.primitive is p.RealDiv and _is_mean(*node.operands) and "ReduceMean" not in w.emitter.without:
        total = node.operands[0]
        (x,) = total.operands
        is_square = x.primitive is p.Mul and x.operands[0] is x.operands[1] and "Pow" not in w.emitter.without
        terms = w.emit("Pow", value_of(x.operands[0]), w.constant(2, x.dtype)) if is_square else value_of(x)
        axes = [axis_in(x.shape, axis) for axis in total.attrs["axis"]]
        return w.along("ReduceMean", terms, axes, keepdims=int(total.attrs["keep_dims"]))
    if node.primitive is p.Mul and node.operands[1].primitive is p.Rsqrt and "Div" not in w.emitter.without:
        x, root = node.operands
        return w.emit("Div", value_of(x), w.emit("Sqrt", value_of(root.operands[0])))
    return None


def _is_mean(total: Node, divisor: Node) -> bool:
    """Only over known sizes: runtimes disagree on the mean of nothing."""
    if total.primitive is not p.ReduceSum or not divisor.is_constant or divisor.shape:
        return False
    shape, axes = total.operands[0].shape, total.attrs["axis"]
    if not (axes and shape) or shape == shapes.UNKNOWN_RANK:
        return False
    count = prod(shape[axis] for axis in axes)
    return isinstance(count, int) and count == divisor.value
