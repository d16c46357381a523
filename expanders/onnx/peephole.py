"""Pairs of primitives that ONNX says in fewer steps, by which runtimes also know a normalization."""

from __future__ import annotations

from contextlib import suppress
from math import prod

from expanders import primitives as p
from expanders.ir import shapes
from expanders.ir.graph import Graph
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor
from expanders.onnx.selection import Selector, axis_in
from expanders.support.errors import Declined
from expanders.targets.target import Target


def peephole(graph: Graph, target: Target) -> Graph:
    selector = Selector(target)

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
        if node.dtype not in ("float32", "float64"):
            return None
        if node.primitive is p.RealDiv and _is_mean(*operands):
            with suppress(Declined):
                return _mean(selector, operands[0])
        if node.primitive is p.Mul and operands[1].primitive is p.Rsqrt and selector.has("Div"):
            return operands[0] / p.Sqrt(operands[1].operands[0])
        return None

    return rewrite(graph, rule)


def _is_mean(total: Tensor, divisor: Tensor) -> bool:
    """Only over known sizes: runtimes disagree on the mean of nothing."""
    if total.primitive is not p.ReduceSum or not divisor.is_constant or divisor.shape:
        return False
    shape, axes = total.operands[0].shape, total.attrs["axis"]
    if not (axes and shape) or shape == shapes.UNKNOWN_RANK:
        return False
    count = prod(shape[axis] for axis in axes)
    return isinstance(count, int) and count == divisor.value


def _mean(selector: Selector, total: Tensor) -> Tensor:
    (x,) = total.operands
    axes = [axis_in(x.shape, axis) for axis in total.attrs["axis"]]
    if axes == [len(x.shape) - 1] and selector.opset >= 11:
        axes = [-1]
    if x.primitive is p.Mul and x.operands[0] is x.operands[1] and selector.has("Pow"):
        x = selector.emit("Pow", x.shape, x.operands[0], selector.constant(2, x.dtype))
    return selector.emit("ReduceMean", total.shape, x, axes=axes, keepdims=int(total.attrs["keep_dims"]))
