"""Each primitive in ONNX's ops. One that is declined here is left to its lowering rules."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.ir.slices import END
from expanders.onnx.emitter import Value
from expanders.onnx.idioms import idiom
from expanders.onnx.opaque import Assume, Standard
from expanders.onnx.writer import Writer, axis_in, require_rank
from expanders.support.errors import Declined

# Takes the writer, the node and its operands' values.
Spelling = Callable[..., Value]
SPELLINGS: dict[str, Spelling] = {}

_ALIKE = "Abs Add Atan Cos Div Equal Erf Exp Expm1 Floor Greater IsInf Less Log Log1p Mul Neg Pow Reciprocal"
# Elementwise primitives, and the op that ONNX has for each.
SAME_MEANING = {
    **{name: name for name in f"{_ALIKE} Sign Sin Sqrt Sub Tanh".split()},
    "GreaterEqual": "GreaterOrEqual",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "Select": "Where",
}


def write(graph: Graph, inputs: Sequence[Value], writer: Writer) -> list[Value]:
    """The values of the outputs of a graph that has been lowered."""
    values = dict(zip(graph.inputs, inputs))
    for tensor, value in values.items():
        writer.learn(value, tensor.shape)

    def value_of(node: Any) -> Value:
        return values.get(node) or _filled(writer, node)

    for node in graph.nodes:
        if node.origin:
            # A viewer then shows which node of the composite graph each step came from.
            position, words = node.origin
            writer.emitter.prefix = f"{words.split()[0]}_{position}/"
        spelling = SPELLINGS[node.primitive.key]
        values[node] = idiom(writer, node, value_of) or spelling(writer, node, *map(value_of, node.operands))
        writer.learn(values[node], node.shape)
    return list(map(value_of, graph.outputs))


def spells(*primitives: Primitive) -> Callable[[Spelling], Spelling]:
    def declare(spelling: Spelling) -> Spelling:
        SPELLINGS.update((primitive.key, spelling) for primitive in primitives)
        return spelling

    return declare


@spells(p.Fill)
def _filled(w: Writer, node: Node) -> Value:
    number = node.attrs.get("value", node.value)
    is_size = isinstance(number, sizes.Size)
    return w.expand(
        w.cast(w.size(number), node.dtype) if is_size else w.constant(number, node.dtype), node.shape
    )


@spells(*(getattr(p, name) for name in SAME_MEANING))
def _elementwise(w: Writer, node: Node, *operands: Value) -> Value:
    if node.primitive is p.Erf and node.dtype == "float64":
        raise Declined("runtimes compute Erf in float32 at best")
    return w.emit(
        SAME_MEANING[node.op],
        *operands,
        gives="bool" if node.dtype == "bool" and node.op != "Select" else None,
    )


spells(p.RealDiv)(lambda w, node, x, y: w.emit("Div", x, y))
spells(p.Cast)(lambda w, node, x: w.cast(x, node.dtype))
spells(Assume)(lambda w, node, x: x)
spells(p.Reshape)(lambda w, node, x: w.reshape(x, node.operands[0].shape, node.shape))


@spells(Standard)
def _standard(w: Writer, node: Node, *operands: Value) -> Value:
    return w.emit(node.attrs["op_type"], *operands, **dict(node.attrs["settings"]))


@spells(p.Rsqrt)
def _rsqrt(w: Writer, node: Node, x: Value) -> Value:
    return w.cast(w.emit("Reciprocal", w.emit("Sqrt", _widened(w, x))), node.dtype)


def _widened(w: Writer, x: Value) -> Value:
    return w.cast(x, "float32") if x.dtype in dtypes.HALVES else x


@spells(p.Mod)
def _remainder(w: Writer, node: Node, x: Value, y: Value) -> Value:
    if node.dtype in dtypes.FLOATS:
        return w.emit("Mod", x, y, fmod=1)
    return w.emit("Sub", x, w.emit("Mul", w.emit("Div", x, y), y))


@spells(p.FloorMod)
def _floor_remainder(w: Writer, node: Node, x: Value, y: Value) -> Value:
    if node.dtype not in dtypes.FLOATS:
        return w.emit("Mod", x, y)
    rest, zero = _remainder(w, node, x, y), w.constant(0, node.dtype)
    opposes = w.emit("Less", w.emit("Mul", rest, w.emit("Sign", y)), zero, gives="bool")
    return w.emit("Where", opposes, w.emit("Add", rest, y), rest)


@spells(p.FloorDiv)
def _floor_quotient(w: Writer, node: Node, x: Value, y: Value) -> Value:
    if node.dtype in dtypes.FLOATS:
        raise Declined("ONNX has no FloorDiv")
    is_floor = w.emit("Equal", _remainder(w, node, x, y), w.emit("Mod", x, y), gives="bool")
    quotient = w.emit("Div", x, y)
    return w.emit("Where", is_floor, quotient, w.emit("Sub", quotient, w.constant(1, node.dtype)))


@spells(p.Iota)
def _iota(w: Writer, node: Node) -> Value:
    return w.cast(w.emit("Range", w.size(0), w.size(node.shape[0]), w.size(1)), node.dtype)


@spells(p.StandardNormal)
def _noise(w: Writer, node: Node) -> Value:
    seeds = node.attrs["seed"], node.attrs["seed2"]
    # A seed is a float32 there. Two zeros ask for none.
    seeded: dict[str, Any] = {"seed": float((seeds[0] * 4099 + seeds[1]) % 2**24)} if any(seeds) else {}
    return w.emit("RandomNormalLike", w.expand(w.constant(0, node.dtype), node.shape), **seeded)


@spells(p.BroadcastTo)
def _broadcast(w: Writer, node: Node, x: Value) -> Value:
    return w.expand(x, node.shape) if node.shape else w.reshape(x, node.operands[0].shape, ())


@spells(p.Tile)
def _tile(w: Writer, node: Node, x: Value) -> Value:
    require_rank(node.shape)
    old, rank = node.operands[0].shape, len(node.shape)
    multiples = w.sizes(shapes.at_rank(node.attrs["multiples"], rank))
    return w.emit("Tile", w.reshape(x, old, shapes.at_rank(old, rank)), multiples) if rank else x


@spells(p.Transpose)
def _transpose(w: Writer, node: Node, x: Value) -> Value:
    require_rank(node.shape)
    return w.emit("Transpose", x, perm=tuple(axis % len(node.shape) for axis in node.attrs["perm"]))


@spells(p.StridedSlice)
def _slice(w: Writer, node: Node, x: Value) -> Value:
    old = node.operands[0].shape
    spans = [
        (begin, end, axis_in(old, at), step)
        for at, (begin, end, step) in enumerate(zip(*map(node.attrs.get, ("begin", "end", "strides"))))
        if not (step == 1 and sizes.same(begin, 0) and (sizes.same(end, END) or sizes.same(end, old[at])))
    ]
    return w.emit("Slice", x, *map(w.sizes, zip(*spans))) if spans else x


@spells(p.PadAkg)
def _pad(w: Writer, node: Node, x: Value) -> Value:
    require_rank(node.shape)
    widths = w.sizes((*node.attrs["head"], *node.attrs["tail"]))
    return w.emit("Pad", x, widths, w.constant(node.attrs["pad_val"], node.dtype))


@spells(p.Concat)
def _concat(w: Writer, node: Node, *parts: Value) -> Value:
    return w.emit("Concat", *parts, axis=axis_in(node.operands[0].shape, node.attrs["axis"]))


def _as_indices(w: Writer, indices: Value) -> Value:
    return indices if indices.dtype == "int32" else w.cast(indices, "int64")


@spells(p.Gather)
def _gather(w: Writer, node: Node, x: Value, indices: Value) -> Value:
    old = node.operands[0].shape
    x, axis = w.reshape(x, old, shapes.stored(old)), axis_in(shapes.stored(old), node.attrs["axis"])
    return w.emit("Gather", x, _as_indices(w, indices), axis=axis)


@spells(p.ScatterAdd)
def _scatter_add(w: Writer, node: Node, x: Value, indices: Value, updates: Value) -> Value:
    """Not ScatterND, whose kernel in onnxruntime may add to one row from two threads."""
    shape, picked, spread = (each.shape for each in node.operands)
    require_rank(shape)
    axis = shapes.normalise_axis(node.attrs["axis"], len(shape))
    flat = shapes.with_size(shape, axis, [prod(picked)])
    column = w.reshape(_as_indices(w, indices), picked, (flat[axis], *[1] * (len(flat) - axis - 1)))
    operands = _widened(w, x), w.expand(column, flat), _widened(w, w.reshape(updates, spread, flat))
    return w.cast(w.emit("ScatterElements", *operands, axis=axis, reduction="add"), node.dtype)


@spells(p.ReduceSum, p.ReduceProd, p.ReduceMax, p.ReduceMin)
def _reduce(w: Writer, node: Node, x: Value) -> Value:
    old, axes, keepdims = node.operands[0].shape, node.attrs["axis"], int(node.attrs["keep_dims"])
    if not old:
        return x
    if not axes:
        return w.emit(node.op, x, keepdims=keepdims)
    return w.along(node.op, x, [axis_in(old, axis) for axis in axes], keepdims=keepdims)


@spells(p.Argmax, p.Argmin)
def _position(w: Writer, node: Node, x: Value) -> Value:
    old, axes = node.operands[0].shape, node.attrs["axis"]
    if len(axes) != 1 or old in ((), UNKNOWN_RANK):
        raise Declined(f"ONNX's {node.op} takes one axis")
    attrs = {"axis": axis_in(old, axes[0]), "keepdims": int(node.attrs["keep_dims"])}
    return w.cast(w.emit(node.op.replace("gm", "gM"), x, gives="int64", **attrs), node.dtype)


def _swapped(w: Writer, x: Value, shape: Shape) -> Value:
    require_rank(shape)
    return w.emit("Transpose", x, perm=(*range(len(shape) - 2), len(shape) - 1, len(shape) - 2))


def _accumulating(w: Writer, node: Node, *operands: Value) -> list[Value]:
    """In ONNX a product has its operands' dtype."""
    dtype = operands[0].dtype
    widens = dtype != node.dtype and (node.dtype not in dtypes.HALVES or dtype in dtypes.HALVES)
    wide = "float32" if node.dtype in dtypes.HALVES else node.dtype
    return [w.cast(each, wide) if widens and dtype != "float64" else each for each in operands]


@spells(p.MatMul, p.BatchMatMul)
def _product(w: Writer, node: Node, *operands: Value) -> Value:
    a, b = (
        _swapped(w, value, operand.shape) if node.attrs[flag] else value
        for value, operand, flag in zip(
            _accumulating(w, node, *operands), node.operands, ("transpose_a", "transpose_b")
        )
    )
    return w.cast(w.emit("MatMul", a, b), node.dtype)


@spells(p.Conv2D)
def _convolution(w: Writer, node: Node, *operands: Value) -> Value:
    x, weight = (w.emit("Transpose", each, perm=(0, 3, 1, 2)) for each in _accumulating(w, node, *operands))
    y = w.emit("Conv", x, weight, strides=node.attrs["stride"][2:], dilations=node.attrs["dilation"][2:])
    return w.cast(w.emit("Transpose", y, perm=(0, 2, 3, 1)), node.dtype)
