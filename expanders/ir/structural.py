"""The kinds of primitive that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Callable

from expanders.ir import dtypes, shapes
from expanders.ir.conversions import integers, number, one_integer
from expanders.ir.formats import DEFAULT
from expanders.ir.node import NO_ATTRS, Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.shapes import UNKNOWN, Shape
from expanders.ir.signature import Kind, Signature, keyword
from expanders.support.errors import Declined, InvalidRequest

if TYPE_CHECKING:
    from expanders.ir.tensor import Tensor

_X = Signature("x")


class Structural(Primitive):
    rounds = False
    only_moves_data = True
    keeps_format = False
    # From the operands' shapes and the attrs, each by name.
    infer_shape: Callable[..., Shape]

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        x = operands[0]
        shape = shapes.within_limits(self.infer_shape(*(each.shape for each in operands), **attrs))
        return shape, x.dtype, x.format if self.keeps_format and len(shape) == len(x.shape) else DEFAULT

    def bind(self, given: Attrs) -> Attrs:
        declared = {signature.name for signature in self.signatures}
        return super().bind({name: value for name, value in given.items() if name in declared})

    def require(self, holds: bool, shape: Shape, /, **attrs: object) -> None:
        if not holds:
            shown = {
                name: list(value) if isinstance(value, tuple) else value for name, value in attrs.items()
            }
            listed = ", ".join(f"{name} {value}" for name, value in shown.items())
            raise InvalidRequest(f"{self.name} of shape {list(shape)} cannot take {listed}")


class Reshaping(Structural):
    signatures = (_X, keyword("shape", integers))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (x,) = operands
        shape = attrs["shape"]
        if x.primitive is self:
            (x,) = x.operands
        if x.shape == shape:
            return x
        if shape.count(UNKNOWN) > 1:
            raise Declined(f"a Reshape to {list(shape)} needs the sizes given as -1", (x, "shape"))
        return x.trace.emit(self, (x,), attrs)

    def infer_shape(self, x: Shape, shape: Shape) -> Shape:
        self.require(shape.count(UNKNOWN) <= 1 and all(size >= UNKNOWN for size in shape), x, shape=shape)
        if not shapes.is_static(x):
            return shape
        size, known = prod(x), abs(prod(shape))
        if UNKNOWN in shape and known:
            shape = tuple(size // known if each == UNKNOWN else each for each in shape)
        self.require(prod(shape) == size, x, shape=shape)
        return shape


class Broadcasting(Structural):
    keeps_format = True
    signatures = (_X, keyword("shape", integers))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (x,) = operands
        shape = attrs["shape"]
        if x.shape == shape:
            return x
        if not shapes.is_static(shape):
            if shapes.needs_no_broadcast(x.shape, shape):
                return x
            raise Declined(f"a BroadcastTo {list(shape)} needs the sizes that are unknown (-1)")
        result = x.trace.emit(self, x.operands if x.primitive is self else operands, attrs)
        result.value = x.value
        return result

    def infer_shape(self, x: Shape, shape: Shape) -> Shape:
        fits = all(size >= 0 for size in shape) and shapes.broadcast(
            shapes.stored(x), shape
        ) == shapes.stored(shape)
        self.require(fits, x, shape=shape)
        return shape


class Tiling(Structural):
    keeps_format = True
    signatures = (_X, keyword("multiples", integers))

    def infer_shape(self, x: Shape, multiples: Shape) -> Shape:
        self.require(min(multiples, default=1) > 0, x, multiples=multiples)
        pairs = zip(shapes.at_rank(x, len(multiples)), shapes.at_rank(multiples, len(x)))
        return tuple(size if size == UNKNOWN else size * times for size, times in pairs)


class Transposition(Structural):
    signatures = (_X, keyword("perm", integers))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (x,) = operands
        shape = self.infer_shape(x.shape, attrs["perm"])
        perm = tuple(axis % len(shape) for axis in attrs["perm"])
        moved = [axis for axis in perm if x.shape[axis] != 1]
        if moved == sorted(moved) and (shape == x.shape or shape.count(UNKNOWN) <= 1):
            return x.reshape(shape)
        return x.trace.emit(self, operands, {"perm": perm})

    def infer_shape(self, x: Shape, perm: Shape) -> Shape:
        self.require(len(perm) == len(x) == len(shapes.normalise_axes(perm, len(x))), x, perm=perm)
        return tuple(x[axis] for axis in perm)


class Gathering(Structural):
    signatures = (
        _X,
        Signature("indices", dtype_group=None, dtypes=dtypes.INTEGERS),
        keyword("axis", one_integer, 0),
    )

    def infer_shape(self, x: Shape, indices: Shape, axis: int) -> Shape:
        return shapes.with_size(x, shapes.normalise_axis(axis, len(x)), indices)


class Slicing(Structural):
    keeps_format = True
    signatures = (_X, keyword("begin", integers), keyword("end", integers), keyword("strides", integers))

    def infer_shape(self, x: Shape, begin: Shape, end: Shape, strides: Shape) -> Shape:
        fits = len(begin) == len(end) == len(strides) <= len(x) and 0 not in strides
        self.require(fits, x, begin=begin, end=end, strides=strides)
        taken = [
            len(range(start, stop, step) if size == UNKNOWN else range(size)[start:stop:step])
            for size, start, stop, step in zip(x, begin, end, strides)
        ]
        return (*taken, *x[len(taken) :])


class Padding(Structural):
    keeps_format = True
    signatures = (_X, keyword("head", integers), keyword("tail", integers), keyword("pad_val", number, 0))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        return super().apply(operands, attrs) if any(attrs["head"] + attrs["tail"]) else operands[0]

    def infer_shape(self, x: Shape, head: Shape, tail: Shape, pad_val: float) -> Shape:
        fits = len(head) == len(tail) == len(x) and min(head + tail, default=0) >= 0
        self.require(fits, x, head=head, tail=tail)
        return tuple(size if size == UNKNOWN else size + a + b for size, a, b in zip(x, head, tail))


class Unpadding(Structural):
    keeps_format = True
    signatures = (_X, keyword("tail", integers))

    def infer_shape(self, x: Shape, tail: Shape) -> Shape:
        fits = len(tail) == len(x) and all(0 <= cut < size or size == UNKNOWN for size, cut in zip(x, tail))
        self.require(fits, x, tail=tail)
        return tuple(size if size == UNKNOWN else size - cut for size, cut in zip(x, tail))


class Concatenation(Structural):
    signatures = (_X, Signature("others", kind=Kind.VARIADIC), keyword("axis", one_integer, 0))

    def infer_shape(self, x: Shape, *others: Shape, axis: int) -> Shape:
        axis = shapes.normalise_axis(axis, len(x))
        rest = shapes.with_size(x, axis, ())
        for other in others:
            self.require(len(other) == len(x) and shapes.with_size(other, axis, ()) == rest, x, operand=other)
        return shapes.with_size(x, axis, [sum(part[axis] for part in (x, *others))])
