"""Shapes and sizes in ONNX. A named size is read from the shape of the first value that has it."""

from __future__ import annotations

from functools import partial, reduce
from itertools import groupby
from typing import Any, Callable

from expanders.ir import shapes, sizes
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.onnx.emitter import Emitter, Value
from expanders.onnx.opaque import is_leading
from expanders.support.errors import Declined

# A value, and one of its axes. For a run of leading axes, the axis before which it ends.
Origin = tuple[Value, int]


def axis_in(shape: Shape, axis: int) -> int:
    """The axis as ONNX must be told it: from the end, if it follows a run of unknown axes.

    The last is always -1, which is right even where a model has stated a wrong rank.
    """
    if shape == UNKNOWN_RANK:
        return axis
    axis = shapes.normalise_axis(axis, len(shape))
    if is_leading(shape[axis]):
        raise Declined("the rank of an input is unknown")
    is_last = len(shape) > 1 and axis == len(shape) - 1
    return axis - len(shape) if is_last or any(map(is_leading, shape[:axis])) else axis


def require_rank(shape: Shape) -> None:
    if shape == UNKNOWN_RANK or any(map(is_leading, shape)):
        raise Declined("the rank of an input is unknown")


class Writer:
    def __init__(self, emitter: Emitter, find: Callable[[str], Origin | None] = lambda size: None) -> None:
        """`find` knows of the sizes that the graph around this one has."""
        self.emitter, self.opset, self._find = emitter, emitter.opset, find
        self.emit, self.cast, self.constant = emitter.emit, emitter.cast, emitter.constant
        self.along = emitter.along
        self._origins: dict[str, Origin] = {}

    def learn(self, value: Value, shape: Shape) -> None:
        for at, size in enumerate(shape):
            if isinstance(size, sizes.Size) and size.name and size.name not in self._origins:
                axis = at + 1 - len(shape) if is_leading(size) else axis_in(shape, at)
                self._origins[size.name] = self._find(size.name) or (value, axis)

    def _origin(self, name: str) -> Origin:
        origin = self._origins.get(name) or self._find(name)
        if origin is None:
            raise Declined("it needs a size that no tensor has")
        return origin

    def size(self, size: Any) -> Value:
        """As an int64 scalar."""
        if not isinstance(size, sizes.Size):
            return self.constant(size, "int64")
        terms = []
        for atoms, factor in sorted(size.terms.items(), key=lambda term: (not term[0], term[0])):
            factors = [*map(self._atom, atoms), *[self.size(factor)] * (factor != 1 or not atoms)]
            terms.append(reduce(partial(self.emit, "Mul"), factors))
        return reduce(partial(self.emit, "Add"), terms)

    def _atom(self, atom: sizes.Atom) -> Value:
        if not atom.operator:
            if is_leading(sizes.named(atom)):
                return self.emit("ReduceProd", self._leading(atom), keepdims=0)
            value, axis = self._origin(atom)
            return self.emit("Gather", self.emit("Shape", value, gives="int64"), self.size(axis))
        if atom.operator == "broadcast":
            return reduce(
                lambda a, b: self.emit("Where", self.emit("Equal", a, self.size(1), gives="bool"), b, a),
                map(self.size, atom.arguments),
            )
        a, b = map(self.size, atom.arguments)
        if atom.operator == "max":
            return self.emit("Where", self.emit("Less", a, b, gives="bool"), b, a)
        if atom.lowest < 0:
            a = self.emit("Sub", a, self.emit("Mod", a, b))
        return self.emit("Div", a, b)

    def _leading(self, name: str) -> Value:
        value, end = self._origin(name)
        whole = self.emit("Shape", value, gives="int64")
        return self.emit("Slice", whole, self.sizes([0]), self.sizes([end])) if end else whole

    def sizes(self, listed: Any) -> Value:
        """As an int64 vector."""
        parts = []
        for is_number, run in groupby(listed, lambda size: isinstance(size, int)):
            if is_number:
                parts.append(self.emitter.integers(run))
            else:
                parts += [
                    self._leading(each.name) if is_leading(each) else self.unsqueeze(self.size(each), [0])
                    for each in run
                ]
        if len(parts) > 1:
            return self.emit("Concat", *parts, axis=0)
        return parts[0] if parts else self.emitter.integers(())

    def unsqueeze(self, value: Value, axes: list[int]) -> Value:
        return self.along("Unsqueeze", value, axes)

    def expand(self, value: Value, shape: Shape) -> Value:
        return self.emit("Expand", value, self.sizes(shape)) if shape else value

    def reshape(self, value: Value, old: Shape, new: Shape) -> Value:
        """With no size that is read at run time, where that can be done."""
        if shapes.same(old, new):
            return value
        if not shapes.is_static(new) and old != UNKNOWN_RANK:
            for op_type, short, long in (("Unsqueeze", old, new), ("Squeeze", new, old)):
                if (units := _inserted_units(short, long)) is not None:
                    return self.along(op_type, value, [axis_in(long, at) for at in units])
        # A 0 copies the size that is there. Past a run of unknown axes, nobody knows which that is.
        alike = [] if old == UNKNOWN_RANK or any(map(is_leading, (*old, *new))) else old
        stated = [
            0 if not isinstance(size, int) and at < len(alike) and sizes.same(size, alike[at]) else size
            for at, size in enumerate(new)
        ]
        unknown = [size for size in new if not isinstance(size, int)]
        if len(unknown) == 1 and not is_leading(unknown[0]):
            stated = [size if isinstance(size, int) else -1 for size in stated]
        elif self.opset >= 14 and not all(isinstance(size, int) for size in stated):
            return self.emit("Reshape", value, self.sizes(new), allowzero=1)
        return self.emit("Reshape", value, self.sizes(stated))


def _inserted_units(short: Shape, long: Shape) -> list[int] | None:
    """Where axes of size 1 must go to make the one shape of the other, if that is all it takes."""
    rest, units = list(short), []
    for at, size in enumerate(long):
        if rest and sizes.same(size, rest[0]):
            del rest[0]
        elif size == 1:
            units.append(at)
        else:
            return None
    return None if rest else units
