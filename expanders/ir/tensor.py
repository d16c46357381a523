"""Tensor: a node with the operators that let an op read like its formula."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, log2, prod
from numbers import Real
from typing import Any, Callable, NoReturn, Optional, Union

from expanders.ir import dtypes, formats, shapes, sizes, slices
from expanders.ir.builder import current, is_building, with_derivative
from expanders.ir.node import Node
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest

# One axis, several, or None for all of them.
Over = Optional[Union[int, Sequence[int]]]

_LARGEST_FLOAT16 = dtypes.FINITE_RANGE["float16"][1]

# Each built-in primitive enters itself as it is declared.
BUILT_IN: dict[str, Callable[..., Tensor]] = {}


class Tensor(Node):
    """Its operations add nodes to the graph being built. A bare number takes the other operand's dtype."""

    __slots__ = ()

    operands: tuple[Tensor, ...]

    # `==` compares elements, so sets and dicts go by identity, and lists of tensors cannot be searched.
    __hash__ = object.__hash__
    # Has NumPy's scalars leave the operation to us.
    __array_ufunc__ = None

    def __bool__(self) -> NoReturn:
        raise InvalidDefinition("a tensor has no truth value while it is traced; use where()")

    def __iter__(self) -> NoReturn:
        raise InvalidDefinition("a tensor cannot be iterated over; use split() or an index")

    def __add__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["Add"](self, other)

    def __radd__(self, other: float) -> Tensor:
        return BUILT_IN["Add"](self, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["Sub"](self, other)

    def __rsub__(self, other: float) -> Tensor:
        return BUILT_IN["Sub"](other, self)

    def __mul__(self, other: Tensor | float) -> Tensor:
        if self.dtype == "float16" and isinstance(other, (int, float)):
            return _times(self, other)
        return BUILT_IN["Mul"](self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Tensor | float) -> Tensor:
        if self.dtype == "float16" and isinstance(other, (int, float)) and _is_past_float16(other):
            return _times(self, 1 / other)
        return BUILT_IN["RealDiv"](self, other)

    def __rtruediv__(self, other: float) -> Tensor:
        return BUILT_IN["RealDiv"](other, self)

    def __floordiv__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["FloorDiv"](self, other)

    def __rfloordiv__(self, other: float) -> Tensor:
        return BUILT_IN["FloorDiv"](other, self)

    def __rmod__(self, other: float) -> Tensor:
        return BUILT_IN["FloorMod"](other, self)

    def __mod__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["FloorMod"](self, other)

    def __pow__(self, other: Tensor | float) -> Tensor:
        return self * self if isinstance(other, (int, float)) and other == 2 else BUILT_IN["Pow"](self, other)

    def __rpow__(self, other: float) -> Tensor:
        return BUILT_IN["Pow"](other, self)

    def __neg__(self) -> Tensor:
        return BUILT_IN["Neg"](self)

    def __abs__(self) -> Tensor:
        return BUILT_IN["Abs"](self)

    def __matmul__(self, other: Tensor) -> Tensor:
        """As in NumPy: leading axes broadcast, and a vector is a row on the left or a column on the right."""
        a, b = self[None] if self.rank == 1 else self, other[:, None] if other.rank == 1 else other
        product = matmul(a, b)
        *batch, rows, columns = product.shape
        return product.reshape([*batch, *[rows] * (a is self), *[columns] * (b is other)])

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return BUILT_IN["Equal"](self, other) if _compares_elements(other) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return BUILT_IN["NotEqual"](self, other) if _compares_elements(other) else NotImplemented

    def __lt__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["Less"](self, other)

    def __le__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["LessEqual"](self, other)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["Greater"](self, other)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return BUILT_IN["GreaterEqual"](self, other)

    def __and__(self, other: Tensor) -> Tensor:
        return BUILT_IN["LogicalAnd"](self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return BUILT_IN["LogicalOr"](self, other)

    def __invert__(self) -> Tensor:
        return BUILT_IN["LogicalNot"](self)

    def __getitem__(self, key: Any) -> Tensor:
        """Integers, slices, `...` and None, as in NumPy."""
        spans, shape = slices.read(self.shape[: self.rank], key)
        if not spans:
            return self.reshape(shape)
        begin, end, strides = zip(*spans)
        return BUILT_IN["StridedSlice"](self, begin=begin, end=end, strides=strides).reshape(shape)

    @property
    def rank(self) -> int:
        """How many axes there are. Asking declines the request where that is not known."""
        if self.format not in formats.PLAIN and not current().sees_storage:
            raise Declined(
                f"the op needs axes, and those of this {self.format} tensor are unknown", (self, "format")
            )
        if self.shape == UNKNOWN_RANK:
            raise Declined("the op needs axes, and the rank is unknown ([-2])", (self, "shape"))
        return len(self.shape)

    def axis(self, axis: int) -> int:
        """The axis, counted from the front."""
        return shapes.normalise_axis(axis, self.rank)

    def axes(self, axis: Over) -> tuple[int, ...]:
        """The axes, counted from the front and in order."""
        if axis is None:
            return tuple(range(self.rank))
        return shapes.normalise_axes((axis,) if isinstance(axis, int) else axis, self.rank)

    def count(self, axis: Over = None) -> int:
        """How many elements a reduction over these axes takes in."""
        shape = self.shape or (1,)
        return prod([shape[each] for each in self.axes(axis)])

    def reduce(self, primitive: Any, axis: Over, keep_dims: bool) -> Tensor:
        if axis is None:
            if not self.shape and primitive.rounds:
                return self
            # Neither the rank nor the meaning of the axes is needed for all of them.
            axes = () if self.shape == UNKNOWN_RANK else tuple(range(len(self.shape) or 1))
        else:
            axes = self.axes(axis)
            if not axes:
                return self
        reduced: Tensor = primitive(self, axis=axes, keep_dims=bool(keep_dims))
        return reduced

    def sum(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(BUILT_IN["ReduceSum"], axis, keep_dims)

    def max(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(BUILT_IN["ReduceMax"], axis, keep_dims)

    def min(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(BUILT_IN["ReduceMin"], axis, keep_dims)

    def mean(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        if self.dtype != "float16":
            return self.sum(axis, keep_dims) / self.count(axis)
        count = int(self.count(axis))
        return without_overflow(lambda x: x.sum(axis, keep_dims) / count, self, headroom=count)

    def sum_to(self, shape: Shape) -> Tensor:
        """Undoes broadcasting: sums over the axes along which `shape` was repeated."""
        if shapes.same(self.shape, shape):
            return self
        if UNKNOWN_RANK in (shape, self.shape):
            if not shapes.is_scalar(shape):
                raise Declined("undoing a broadcast needs the rank, which is unknown ([-2])", (self, "shape"))
            return self.sum(keep_dims=False).reshape(shape)
        aligned = shapes.at_rank(shape, len(self.shape))
        stretched = list(map(sizes.is_stretched, aligned, self.shape))
        if None in stretched:
            raise sizes.UnknownSize(aligned[stretched.index(None)], "undoing a broadcast", if_one=True)
        axes = tuple(axis for axis, is_stretched in enumerate(stretched) if is_stretched)
        keep_dims = len(shape) == len(self.shape)
        total = BUILT_IN["ReduceSum"](self, axis=axes, keep_dims=keep_dims) if axes else self
        # The two differ at most in where their axes of size 1 stand.
        units = [[size == 1 for size in shapes.stored(each)] for each in (total.shape, shape)]
        return total if units[0] == units[1] else total.reshape(shape)

    def astype(self, dtype: str) -> Tensor:
        return self if dtype == self.dtype else BUILT_IN["Cast"](self, dst_type=dtype)

    def floating(self) -> Tensor:
        """The tensor in the float type that the op computes in."""
        return self.astype(current().float_dtype)

    def rounded_like(self, other: Tensor) -> Tensor:
        """Rounded to the dtype that the input `other` came in, so that their product can stay in that."""
        return with_derivative(self, self.astype(other.source.dtype).astype(self.dtype), lambda x, y, dy: dy)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        return BUILT_IN["Reshape"](self, shape=tuple(shape))

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        # An attr is plain numbers, which do not say of an unknown rank whose it is.
        if shape is self.shape or (self.shape == UNKNOWN_RANK and shapes.same(self.shape, tuple(shape))):
            return self
        return BUILT_IN["BroadcastTo"](self, shape=tuple(shape))

    def transpose(self, perm: Sequence[int]) -> Tensor:
        return BUILT_IN["Transpose"](self, perm=tuple(perm))

    def swap_axes(self, a: int, b: int) -> Tensor:
        perm, a, b = list(range(self.rank)), self.axis(a), self.axis(b)
        perm[a], perm[b] = b, a
        return self.transpose(perm)

    def pad(self, head: Sequence[int], tail: Sequence[int], value: float = 0) -> Tensor:
        """With this many elements of `value` before and after each axis."""
        return BUILT_IN["PadAkg"](self, head=tuple(head), tail=tuple(tail), pad_val=value)

    def split(self, parts: int | Sequence[int], axis: int = 0) -> list[Tensor]:
        """Into this many equal parts along the axis, or into parts of these sizes."""
        axis = self.axis(axis)
        size = shapes.stored(self.shape)[axis]
        lengths = [size // parts] * parts if isinstance(parts, int) and parts > 0 else parts
        if isinstance(lengths, int) or not sizes.agree(sum(lengths), size):
            raise InvalidRequest(
                f"axis {axis} of shape {list(self.shape)} must split into {parts} parts", (self, "shape")
            )
        starts = [0]
        for length in lengths:
            starts.append(starts[-1] + length)
        whole = (slice(None),) * axis
        return [self[(*whole, slice(*ends))] for ends in zip(starts, starts[1:])] if starts[2:] else [self]

    def full_like(self, value: float, dtype: str | None = None) -> Tensor:
        if self.shape == UNKNOWN_RANK:
            raise Declined("the op needs the sizes, and the rank is unknown ([-2])", (self, "shape"))
        return full(self.shape, value, dtype or self.dtype)

    @property
    def source(self) -> Tensor:
        """The input as the request has it, if this tensor stands for one; else the tensor itself."""
        source: Tensor = current().variables.get(self, self)
        return source

    def assign(self, value: Tensor) -> Tensor:
        """Writes `value` to this input once the op has run, and gives `value`."""
        target, writes = self.source, current().writes
        if not target.is_input:
            raise InvalidDefinition("only an input can be written")
        if not isinstance(value, Tensor):
            value = full((), value, self.dtype)
        if target in writes and _loses_write(value, writes[target], target):
            raise InvalidDefinition(
                "this write would undo an earlier one, since an input keeps its old value within an op; "
                "compute it from what the earlier assign gave"
            )
        writes[target] = value = value.broadcast_to(written_shape(target, value))
        return value


def _compares_elements(other: object) -> bool:
    """Once its graph is finished, as when a hook is handed it, a node is equal only to itself."""
    return isinstance(other, (Node, Real, sizes.Size)) and is_building()


def _is_past_float16(factor: float) -> bool:
    """Whether float16 holds the number badly or not at all, though it may hold a product with it."""
    size = abs(factor)
    return 2.0**-40 < size < dtypes.SMALLEST_NORMAL["float16"] or _LARGEST_FLOAT16 < size < 2.0**40


def _times(x: Tensor, factor: float) -> Tensor:
    while _is_past_float16(factor):
        step = 2.0 ** (14 if abs(factor) > 1 else -14)
        x, factor = BUILT_IN["Mul"](x, step), factor / step
    return BUILT_IN["Mul"](x, factor)


def without_overflow(linear: Callable[..., Tensor], *arguments: Tensor, headroom: float) -> Tensor:
    """`linear(*arguments)`, whose steps may be up to `headroom` times too large for float16.

    Scaling the arguments down would lose the small ones, so that is done only for results that overflowed.
    """
    y = linear(*arguments)
    if y.dtype != "float16" or headroom <= 1:
        return y
    step = 2 ** ceil(log2(headroom)) if headroom <= 2**14 else 2**8
    smaller = without_overflow(linear, *[x * (1 / step) for x in arguments], headroom=headroom / step)
    return with_derivative(
        y, BUILT_IN["Select"](abs(y) < _LARGEST_FLOAT16, y, smaller * step), lambda x, y, dy: dy
    )


def full(shape: Sequence[int], value: float, dtype: str) -> Tensor:
    return BUILT_IN["Fill"](shape=tuple(shape), value=value, dst_type=dtype)


def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The product of the last two axes."""
    product = BUILT_IN["MatMul" if a.rank == b.rank == 2 else "BatchMatMul"]
    return product(a, b, transpose_a=transpose_a, transpose_b=transpose_b, dst_type=a.dtype)


def written_shape(target: Node, value: Node) -> Shape:
    joint = shapes.broadcast(target.shape, value.shape)
    if joint is None or not shapes.unify(joint, target.shape):
        raise InvalidRequest(
            f"a written input must have the new shape {list(value.shape)}, got {list(target.shape)}",
            (target, "shape"),
        )
    return target.shape


def _loses_write(value: Tensor, earlier: Tensor, target: Tensor) -> bool:
    """Whether the value is worked out from the target's old value, and not from the one written since."""
    pending, seen = [*value.operands], set()
    while pending:
        node = pending.pop()
        if node is earlier:
            return False
        if node not in seen:
            seen.add(node)
            pending += node.operands
    return target in seen
