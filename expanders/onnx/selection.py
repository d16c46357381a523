"""Instruction selection: each primitive as ONNX nodes that a target has, at its opset and in dtypes that run.

A primitive for which there are none is left to its lowering rules. A size that is not a number is read from
the shape of the first tensor that has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import groupby
from math import prod
from typing import Any, Callable

import numpy as np

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data, rounded
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph
from expanders.ir.node import Node, TensorType
from expanders.ir.primitive import Primitive
from expanders.ir.rewrite import rewrite
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.ir.slices import END
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.inference import NAMESAKE
from expanders.onnx.nodes import OnnxOp, onnx_op
from expanders.onnx.steps import Convert
from expanders.passes.fold import cheap_data
from expanders.passes.legality import OnRefusal
from expanders.primitives.constants import Assume, Introduce, Sizes, array_of
from expanders.support.errors import Declined
from expanders.targets.target import Target

_ALIKE = "Abs Add Atan Cos Div Equal Erf Exp Expm1 Floor Greater IsInf Less Log Log1p Mul Neg Pow Reciprocal"
# Elementwise primitives, and the op that ONNX has for each.
SAME_MEANING = {
    **{name: name for name in f"{_ALIKE} Round Sign Sin Sqrt Sub Tanh".split()},
    "GreaterEqual": "GreaterOrEqual",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "Select": "Where",
}
# Each primitive that ONNX has under another name.
ONNX_NAMES = {
    **SAME_MEANING,
    **{"BroadcastTo": "Expand", "StridedSlice": "Slice", "PadAkg": "Pad", "Iota": "Range", "FloorMod": "Mod"},
    **{"BatchMatMul": "MatMul", "Conv2D": "Conv", "ScatterAdd": "ScatterElements"},
    **{"Argmax": "ArgMax", "Argmin": "ArgMin", "StandardNormal": "RandomNormalLike"},
}

# These take whatever dtype their schema lists.
_MOVING = {"Cast", "Concat", "Gather", "Identity", "Reshape", "Shape", "Slice", "Squeeze", "Transpose"}
_MOVING |= {"Unsqueeze", "And", "Or", "Not"}
# For the others, these are the dtypes that onnxruntime has kernels for. Any other is computed in a wider one.
_COMPUTED = {"float16", "float32", "float64", "int32", "int64"}
_WIDER = {
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("int32", "uint32"), "int64"),
    "bfloat16": "float32",
}
# Modulo 2^64 the sign makes no difference to these, and they lack an unsigned kernel.
_SIGN_BLIND = {"CumSum", "Equal", "Neg", "ReduceProd", "ReduceSum", "ScatterElements", "Where"}
# onnxruntime takes sums, products and powers of these through float64, which holds only 53 bits.
_LONG = ("int64", "uint64")
# Up to this many elements, a repeated number or a count is written out.
_LISTED = 64


class Selector:
    """Adds ONNX nodes to the graph being built."""

    def __init__(self, target: Target) -> None:
        assert target.opset is not None
        self.target, self.opset = target, target.opset
        # A size -> a tensor and the axis that has it; for leading axes, the axis before which they end.
        self._origins: dict[Any, tuple[Tensor, int]] = {}

    def has(self, op_type: str) -> bool:
        return op_type in self.target.primitives

    def emit(
        self, op_type: str, result: Shape, *inputs: Tensor, gives: str | None = None, **attrs: Any
    ) -> Tensor:
        """A node whose result has this shape, and its data's dtype unless it `gives` another."""
        schema = protos.Operator(protos.STANDARD, op_type, self.opset).schema
        if schema is None or not self.has(op_type):
            raise Declined(
                f"it needs {op_type}, which {'the target' if schema else f'opset {self.opset}'} lacks"
            )
        first = int(op_type == "Where")
        data, formals = inputs[first], [protos.formal_at(schema.inputs, at) for at in range(len(inputs))]
        carrier = self._carrier(schema, formals[first], data.dtype)
        operands = [
            self.cast(x, carrier)
            if x.dtype == data.dtype and _is_alike(formal, formals[first], op_type)
            else x
            for x, formal in zip(inputs, formals)
        ]
        op = onnx_op(op_type, operands, attrs).on(operands, list(map(cheap_data, operands)))
        op.results = [TensorType(result, gives or carrier)]
        return self.cast(self._with_sizes_read(op, operands), gives or data.dtype)

    def _with_sizes_read(self, op: OnnxOp, operands: Sequence[Tensor]) -> Tensor:
        with Builder():
            draft = op.at_opset(operands, self.opset)
        if objection := self.target.objection(draft):
            raise objection.error or Declined(f"it needs {op.name}, which the target lacks")
        own = set(operands)
        given = [x if x in own else self.array(x.attrs["data"]) for x in draft.operands]
        node: Tensor = draft.primitive.node(given)
        return node

    def _carrier(self, schema: Any, formal: Any, dtype: str) -> str:
        op_type, allowed = schema.name, self.target.limits_of(schema.name).dtypes
        candidate: str | None = "int64" if dtype == "uint64" and op_type in _SIGN_BLIND else dtype
        while candidate:
            runs = op_type in _MOVING or candidate in _COMPUTED
            runs |= candidate == "uint64" and not op_type.startswith(("Reduce", "Arg"))
            if (
                runs
                and protos.allows(schema, formal, candidate)
                and (allowed is None or candidate in allowed)
            ):
                return candidate
            candidate = None if op_type == "Cast" else _WIDER.get(candidate)
        raise Declined(f"it needs {op_type} of {dtype}, which the target lacks at opset {self.opset}")

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        if x.dtype == dtype:
            return x
        data = cheap_data(x)
        if data and data.size <= _LISTED and not data.name:
            return self.constant(data.read(), dtype)
        return self.emit("Cast", x.shape, x, gives=dtype, to=protos.elem_type_of(dtype))

    def constant(self, numbers: Any, dtype: str) -> Tensor:
        if dtype == "bfloat16" and self.opset < 13:
            raise Declined(f"opset {self.opset} has no bfloat16")
        return array_of(Data.of(numbers, dtype))

    def learn(self, tensor: Tensor, shape: Shape) -> None:
        for at, size in enumerate(shape):
            if isinstance(size, sizes.Size):
                axis = at + 1 - len(shape) if sizes.is_leading(size) else axis_in(shape, at)
                self._origins.setdefault(sizes.key(size), (tensor, axis))

    def array(self, data: Data) -> Tensor:
        """Data that may have sizes among its elements."""
        if not data.is_symbolic:
            return array_of(data)
        parts: list[Tensor] = []
        for is_number, run in groupby(data.read().flat, lambda size: not isinstance(size, sizes.Size)):
            listed = list(run)
            parts += [self.constant(listed, "int64")] if is_number else map(self._axes_or_size, listed)
        joined = self.emit("Concat", (data.size,), *parts, axis=0) if parts[1:] else parts[0]
        return self.cast(self.reshape(joined, (data.size,), data.shape), data.dtype)

    def _axes_or_size(self, size: Any) -> Tensor:
        if not sizes.is_leading(size):
            return self.size(size)
        tensor, end = self._origin(size)
        whole = self.emit("Shape", (sizes.fresh(),), tensor, gives="int64")
        return self.emit("Slice", (sizes.fresh(),), whole, starts=(0,), ends=(end,)) if end else whole

    def _origin(self, size: Any) -> tuple[Tensor, int]:
        origin = self._origins.get(sizes.key(size))
        if origin is None or not self.has("Shape"):
            raise sizes.UnknownSize(size, "it")
        return origin

    def size(self, size: Any) -> Tensor:
        """As an int64 vector of one element."""
        if not isinstance(size, sizes.Size):
            return self.constant([size], "int64")
        if sizes.is_leading(size):
            return self.emit("ReduceProd", (1,), self._axes_or_size(size), keepdims=1)
        if size.name or sizes.key(size) in self._origins:
            tensor, axis = self._origin(size)
            if self.opset >= 15:
                return self.emit("Shape", (1,), tensor, gives="int64", start=axis, end=axis + 1 or None)
            rank = len(tensor.shape) if tensor.shape != UNKNOWN_RANK else sizes.fresh()
            whole = self.emit("Shape", (rank,), tensor, gives="int64")
            if self.has("Gather") and (axis >= 0 or self.opset >= 11):
                return self.emit("Gather", (1,), whole, self.constant([axis], "int64"))
            return self.emit("Slice", (1,), whole, starts=(axis,), ends=(axis + 1 or END,))
        if size.atom:
            return self._operation(size.atom)
        terms = []
        for atoms, factor in sorted(size.terms.items(), key=lambda term: (not term[0], term[0])):
            factors: list[Any] = [sizes.Size({(atom,): 1}, size.binding) for atom in atoms]
            factors += [factor] * (factor != 1 or not atoms)
            terms.append(reduce(self._combining("Mul"), map(self.size, factors)))
        return reduce(self._combining("Add"), terms)

    def _combining(self, op_type: str, gives: str | None = None) -> Callable[..., Tensor]:
        return lambda *operands: self.emit(op_type, (1,), *operands, gives=gives)

    def _operation(self, atom: sizes.Atom) -> Tensor:
        values, where = list(map(self.size, atom.arguments)), self._combining("Where")
        if atom.operator == "broadcast":
            is_equal = self._combining("Equal", "bool")
            return reduce(lambda a, b: where(is_equal(a, self.size(1)), b, a), values)
        a, b = values
        if atom.operator == "max":
            with suppress(Declined):
                return self._combining("Max")(a, b)
            return where(self._combining("Less", "bool")(a, b), b, a)
        if atom.lowest < 0:
            # Div rounds toward zero, and a size's quotient rounds down.
            a = self._combining("Sub")(a, self._combining("Mod")(a, b))
        return self._combining("Div")(a, b)

    def expand(self, x: Tensor, shape: Shape) -> Tensor:
        data = cheap_data(x)
        if data and data.size == 1 and shapes.is_static(shape) and prod(shape) <= _LISTED:
            return self.constant(np.full(shape, data.read().reshape(())), x.dtype)
        return self.emit("Expand", shape, x, shape=shape)

    def reshape(self, x: Tensor, old: Shape, new: Shape) -> Tensor:
        """With no size that is read at run time, where that can be done."""
        if shapes.same(old, new):
            return x
        if not shapes.is_static(new) and old != UNKNOWN_RANK:
            for op_type, short, long in (("Unsqueeze", old, new), ("Squeeze", new, old)):
                if self.has(op_type) and (units := _inserted_units(short, long)):
                    return self.emit(op_type, new, x, axes=[axis_in(long, at) for at in units])
        # A 0 copies the size that is there. Past a run of unknown axes, nobody knows which that is.
        alike = () if old == UNKNOWN_RANK or any(map(sizes.is_leading, (*old, *new))) else old
        stated = [
            0 if not isinstance(size, int) and at < len(alike) and sizes.same(size, alike[at]) else size
            for at, size in enumerate(new)
        ]
        # onnxruntime takes the sizes of one name to be equal, and would give both tensors one buffer.
        namesakes = [
            at for at, size in enumerate(new) if isinstance(size, sizes.Size) and NAMESAKE in size.name
        ]
        if namesakes and all(isinstance(size, int) for size in stated):
            stated[namesakes[-1]] = -1
        unknown = [size for size in new if not isinstance(size, int)]
        unread = [size for size in stated if not isinstance(size, int)]
        # A -1 has no answer beside a size that may be 0, so there it is the last resort.
        if (
            len(unread) == 1
            and not sizes.is_leading(unread[0])
            and (not unknown[1:] or not self.has("Shape"))
        ):
            stated = [size if isinstance(size, int) else -1 for size in stated]
        elif self.opset >= 14 and unread:
            return self.emit("Reshape", new, x, shape=new, allowzero=1)
        elif unread and self.has("Equal") and self.has("Where") and not any(map(sizes.is_leading, new)):
            # A size that turns out to be 0 would copy another. A -1 in its place comes out as 0.
            read, count = self.array(Data.of(stated, "int64")), (len(new),)
            zeros = self.constant([-1 if isinstance(size, int) else 0 for size in stated], "int64")
            is_zero = self.emit("Equal", count, read, zeros, gives="bool")
            return self.emit("Reshape", new, x, self.emit("Where", count, is_zero, self.size(-1), read))
        return self.emit("Reshape", new, x, shape=stated)

    def widened(self, x: Tensor) -> Tensor:
        is_allowed = "float32" in (self.target.limits.dtypes or dtypes.ALL)
        return self.cast(x, "float32") if x.dtype in dtypes.HALVES and is_allowed else x


def _is_alike(formal: Any, first: Any, op_type: str) -> bool:
    """Whether two inputs must have one dtype. An early opset may have one of them as an attr."""
    return formal is None or formal.type_str == first.type_str or op_type == "Pow"


def _inserted_units(short: Shape, long: Shape) -> list[int] | None:
    """Where axes of size 1 must go to make the one shape of the other, if that is all it takes."""
    rest, units = list(short), []
    for at, size in enumerate(long):
        if rest and sizes.same(size, rest[0]):
            del rest[0]
        elif sizes.same(size, 1):
            units.append(at)
        else:
            return None
    return None if rest else units


def axis_in(shape: Shape, axis: int) -> int:
    """The axis as ONNX must be told it: from the end, if it follows a run of unknown axes."""
    if shape == UNKNOWN_RANK:
        return axis
    axis = shapes.normalise_axis(axis, len(shape))
    if sizes.is_leading(shape[axis]):
        raise Declined("the rank of an input is unknown")
    return axis - len(shape) if any(map(sizes.is_leading, shape[:axis])) else axis


def _require_rank(shape: Shape) -> None:
    if shape == UNKNOWN_RANK or any(map(sizes.is_leading, shape)):
        raise Declined("the rank of an input is unknown")


# Takes the selector, the node, and what its operands have become.
Pattern = Callable[..., Tensor]
PATTERNS: dict[Primitive, Pattern] = {}


def select(graph: Graph, target: Target, on_refusal: OnRefusal | None = None) -> Graph:
    """The graph in ONNX nodes and constants alone. It must have been lowered."""
    selector = Selector(target)
    for tensor in graph.inputs:
        selector.learn(tensor, tensor.shape)

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor]:
        results: Sequence[Tensor] = ()
        try:
            if node.primitive in PATTERNS:
                results = [PATTERNS[node.primitive](selector, node, *operands)]
        except Declined as error:
            if on_refusal is None:
                raise
            on_refusal(node, error)
        results = results or node.primitive.copy(node, operands).results
        for old, new in zip(node.results, results):
            selector.learn(new, old.shape)
        return results

    return rewrite(graph, rule)


def obstacle(node: Node, target: Target) -> Declined | None:
    """Why a primitive that has a pattern cannot be selected here, if it cannot."""
    selector = Selector(target)
    stated = [size for each in node.attrs.values() for size in _elements(each)]
    anywhere = Tensor((1, 1), "float32")
    for size in (*stated, *node.shape, *[size for each in node.operands for size in each.shape]):
        for name in size.names() if isinstance(size, sizes.Size) else ():
            selector._origins[sizes.key(sizes.named(name))] = anywhere, 1
    try:
        with Builder():
            operands = [x if x.is_constant else Tensor(x.shape, x.dtype) for x in node.operands]
            PATTERNS[node.primitive](selector, node, *operands)
    except Declined as error:
        return error
    return None


def _elements(value: Any) -> Sequence[Any]:
    if isinstance(value, Data):
        return list(value.read().flat) if value.is_symbolic else ()
    return value if isinstance(value, tuple) else (value,)


def pattern(*primitives: Primitive) -> Callable[[Pattern], Pattern]:
    def declare(function: Pattern) -> Pattern:
        PATTERNS.update(dict.fromkeys(primitives, function))
        return function

    return declare


pattern(Assume, Introduce)(lambda s, node, x: x)
pattern(Sizes)(lambda s, node: s.array(node.attrs["data"]))
pattern(p.Cast, Convert)(lambda s, node, x: s.cast(x, node.dtype))
pattern(p.Reshape)(lambda s, node, x: s.reshape(x, node.operands[0].shape, node.shape))


@pattern(p.Fill)
def _fill(s: Selector, node: Node) -> Tensor:
    number = node.attrs["value"]
    if not isinstance(number, sizes.Size):
        scalar = s.constant(rounded(number, node.dtype), node.dtype)
        return s.expand(scalar, node.shape) if node.shape else scalar
    vector = s.cast(s.size(number), node.dtype)
    return s.expand(vector, node.shape) if node.shape else s.reshape(vector, (1,), ())


@pattern(*(getattr(p, name) for name in SAME_MEANING))
def _elementwise(s: Selector, node: Node, *operands: Tensor) -> Tensor:
    if node.primitive is p.Erf and node.dtype == "float64":
        raise Declined("runtimes compute Erf in float32 at best")
    if node.primitive is p.Pow and node.dtype in _LONG:
        raise Declined(f"runtimes have no exact Pow of {node.dtype}")
    gives = "bool" if node.dtype == "bool" and node.primitive is not p.Select else None
    return s.emit(SAME_MEANING[node.op], node.shape, *operands, gives=gives)


@pattern(p.Mod, p.FloorMod)
def _remainder(s: Selector, node: Node, x: Tensor, y: Tensor) -> Tensor:
    """onnxruntime takes integers through float64 for fmod=1, and most opsets have no fmod=0 for floats."""
    if (node.primitive is p.Mod) != (node.dtype in dtypes.FLOATS):
        raise Declined(f"ONNX has no exact {node.op} of {node.dtype}")
    return s.emit("Mod", node.shape, x, y, fmod=1 if node.primitive is p.Mod else None)


@pattern(p.Iota)
def _iota(s: Selector, node: Node) -> Tensor:
    (size,) = node.shape
    if isinstance(size, int) and (size <= _LISTED or not s.has("Range") or s.opset < 11):
        return s.constant(np.arange(size), node.dtype)
    bounds = s.constant(0, "int64"), s.reshape(s.size(size), (1,), ()), s.constant(1, "int64")
    return s.cast(s.emit("Range", node.shape, *bounds), node.dtype)


@pattern(p.StandardNormal)
def _noise(s: Selector, node: Node) -> Tensor:
    seeds = node.attrs["seed"], node.attrs["seed2"]
    # A seed is a float32 there. Two zeros ask for none.
    seed = float((seeds[0] * 4099 + seeds[1]) % 2**24) if any(seeds) else None
    return s.emit("RandomNormalLike", node.shape, s.expand(s.constant(0, node.dtype), node.shape), seed=seed)


@pattern(p.BroadcastTo)
def _broadcast(s: Selector, node: Node, x: Tensor) -> Tensor:
    return s.expand(x, node.shape) if node.shape else s.reshape(x, node.operands[0].shape, ())


@pattern(p.Tile)
def _tile(s: Selector, node: Node, x: Tensor) -> Tensor:
    _require_rank(node.shape)
    old, rank = node.operands[0].shape, len(node.shape)
    repeats = shapes.at_rank(node.attrs["multiples"], rank)
    return (
        s.emit("Tile", node.shape, s.reshape(x, old, shapes.at_rank(old, rank)), repeats=repeats)
        if rank
        else x
    )


@pattern(p.Transpose)
def _transpose(s: Selector, node: Node, x: Tensor) -> Tensor:
    _require_rank(node.shape)
    return s.emit("Transpose", node.shape, x, perm=[axis % len(node.shape) for axis in node.attrs["perm"]])


@pattern(p.StridedSlice)
def _slice(s: Selector, node: Node, x: Tensor) -> Tensor:
    old = node.operands[0].shape
    spans = [
        (begin, end, axis_in(old, at), step)
        for at, (begin, end, step) in enumerate(zip(*map(node.attrs.get, ("begin", "end", "strides"))))
        if not (step == 1 and sizes.same(begin, 0) and (sizes.same(end, END) or sizes.same(end, old[at])))
    ]
    if not spans:
        return x
    starts, ends, axes, steps = zip(*spans)
    return s.emit("Slice", node.shape, x, starts=starts, ends=ends, axes=axes, steps=steps)


@pattern(p.PadAkg)
def _pad(s: Selector, node: Node, x: Tensor) -> Tensor:
    _require_rank(node.shape)
    value = s.constant(node.attrs["pad_val"], node.dtype)
    return s.emit("Pad", node.shape, x, value, pads=(*node.attrs["head"], *node.attrs["tail"]))


@pattern(p.Concat)
def _concat(s: Selector, node: Node, *parts: Tensor) -> Tensor:
    return s.emit("Concat", node.shape, *parts, axis=axis_in(node.operands[0].shape, node.attrs["axis"]))


def _as_indices(s: Selector, indices: Tensor) -> Tensor:
    return indices if indices.dtype == "int32" else s.cast(indices, "int64")


@pattern(p.Gather)
def _gather(s: Selector, node: Node, x: Tensor, indices: Tensor) -> Tensor:
    old = node.operands[0].shape
    x, axis = s.reshape(x, old, shapes.stored(old)), axis_in(shapes.stored(old), node.attrs["axis"])
    return s.emit("Gather", node.shape, x, _as_indices(s, indices), axis=axis)


@pattern(p.ScatterAdd)
def _scatter_add(s: Selector, node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Not ScatterND, whose kernel in onnxruntime may add to one row from two threads."""
    shape, picked, spread = (each.shape for each in node.operands)
    _require_rank(shape)
    axis = shapes.normalise_axis(node.attrs["axis"], len(shape))
    flat = shapes.with_size(shape, axis, [prod(picked)])
    column = s.reshape(_as_indices(s, indices), picked, (flat[axis], *[1] * (len(flat) - axis - 1)))
    operands = s.widened(x), s.expand(column, flat), s.widened(s.reshape(updates, spread, flat))
    return s.cast(s.emit("ScatterElements", shape, *operands, axis=axis, reduction="add"), node.dtype)


@pattern(p.ReduceSum, p.ReduceProd, p.ReduceMax, p.ReduceMin)
def _reduce(s: Selector, node: Node, x: Tensor) -> Tensor:
    old, keepdims = node.operands[0].shape, int(node.attrs["keep_dims"])
    axes = [axis_in(old, axis) for axis in node.attrs["axis"]] if old else []
    if not old:
        return x

    def reduced(x: Tensor) -> Tensor:
        return s.emit(node.op, node.shape, x, axes=axes or None, keepdims=keepdims)

    if node.dtype in _LONG and node.primitive is p.ReduceProd:
        raise Declined(f"runtimes have no exact ReduceProd of {node.dtype}")
    if node.dtype in _LONG and node.primitive is p.ReduceSum and not _is_count(node.operands[0]):
        # A target without these steps is not onnxruntime.
        with suppress(Declined):
            return s.cast(_sum_by_digits(s, s.cast(x, "int64"), reduced), node.dtype)
    return reduced(x)


def _is_count(x: Node) -> bool:
    """Whether its elements have at most 16 bits, so that float64 holds any sum of them."""
    return x.primitive is p.Cast and x.operands[0].dtype in ("bool", "int8", "uint8", "int16", "uint16")


def _sum_by_digits(s: Selector, x: Tensor, summed: Callable[[Tensor], Tensor], digits: int = 3) -> Tensor:
    """In base 2^22, where float64 holds the sum of 2^31 digits."""
    if digits == 1:
        return summed(x)
    base = s.constant(2**22, "int64")
    high = s.emit("Div", x.shape, x, base)
    low = summed(s.emit("Sub", x.shape, x, s.emit("Mul", x.shape, high, base)))
    rest = s.emit("Mul", low.shape, _sum_by_digits(s, high, summed, digits - 1), base)
    return s.emit("Add", low.shape, rest, low)


@pattern(p.CumSum)
def _running_sum(s: Selector, node: Node, x: Tensor) -> Tensor:
    old = node.operands[0].shape
    return s.emit("CumSum", node.shape, x, axis=axis_in(old, node.attrs["axis"])) if old else x


@pattern(p.Argmax, p.Argmin)
def _position(s: Selector, node: Node, x: Tensor) -> Tensor:
    old, axes = node.operands[0].shape, node.attrs["axis"]
    if len(axes) != 1 or old in ((), UNKNOWN_RANK):
        raise Declined(f"ONNX's {ONNX_NAMES[node.op]} takes one axis")
    attrs = {"axis": axis_in(old, axes[0]), "keepdims": int(node.attrs["keep_dims"])}
    return s.cast(s.emit(ONNX_NAMES[node.op], node.shape, x, gives="int64", **attrs), node.dtype)


def _accumulating(s: Selector, node: Node, *operands: Tensor) -> list[Tensor]:
    """In ONNX a product has its operands' dtype."""
    dtype = operands[0].dtype
    widens = dtype != node.dtype and (node.dtype not in dtypes.HALVES or dtype in dtypes.HALVES)
    wide = "float32" if node.dtype in dtypes.HALVES else node.dtype
    return [s.cast(each, wide) if widens and dtype != "float64" else each for each in operands]


def _permuted(s: Selector, x: Tensor, shape: Shape, perm: Sequence[int]) -> Tensor:
    _require_rank(shape)
    return s.emit("Transpose", tuple(shape[axis] for axis in perm), x, perm=perm)


@pattern(p.MatMul, p.BatchMatMul)
def _product(s: Selector, node: Node, *operands: Tensor) -> Tensor:
    factors = []
    for x, old, flag in zip(_accumulating(s, node, *operands), node.operands, ("transpose_a", "transpose_b")):
        last = len(old.shape) - 1
        factors.append(
            _permuted(s, x, old.shape, (*range(last - 1), last, last - 1)) if node.attrs[flag] else x
        )
    return s.cast(s.emit("MatMul", node.shape, *factors), node.dtype)


@pattern(p.Conv2D)
def _convolution(s: Selector, node: Node, *operands: Tensor) -> Tensor:
    to_nchw = (0, 3, 1, 2)
    x, weight = (
        _permuted(s, each, old.shape, to_nchw)
        for each, old in zip(_accumulating(s, node, *operands), node.operands)
    )
    shape = tuple(node.shape[axis] for axis in to_nchw)
    y = s.emit(
        "Conv", shape, x, weight, strides=node.attrs["stride"][2:], dilations=node.attrs["dilation"][2:]
    )
    return s.cast(_permuted(s, y, shape, (0, 2, 3, 1)), node.dtype)
