"""Tensor: a node being traced, with the operators that let an op read like its formula."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, NoReturn, Optional, Union

from expanders.ir import dtypes, formats, shapes
from expanders.ir import primitives as p
from expanders.ir.node import NO_ATTRS, Attrs, Node
from expanders.ir.primitive import Primitive
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK, Shape
from expanders.support.errors import Declined, InvalidDefinition

if TYPE_CHECKING:
    from expanders.ir.trace import Trace

# One axis, several, or None for all of them.
Over = Optional[Union[int, Sequence[int]]]


class Tensor(Node):
    """A symbolic tensor. A bare number in an expression takes the other operand's dtype."""

    __slots__ = ("trace",)

    trace: Trace
    operands: tuple[Tensor, ...]

    def __init__(
        self,
        trace: Trace,
        shape: Shape,
        dtype: str,
        format: str,
        primitive: Primitive | None = None,
        operands: tuple[Tensor, ...] = (),
        attrs: Attrs = NO_ATTRS,
    ) -> None:
        # Not through Node.__init__: this is the hottest call of an expansion.
        self.trace, self.shape, self.dtype = trace, shape, dtype
        self.format, self.primitive, self.operands = format, primitive, operands
        self.attrs, self.value, self.name = attrs, None, ""

    def __bool__(self) -> NoReturn:
        raise InvalidDefinition("a tensor has no truth value while it is traced; use where()")

    def __add__(self, other: Tensor | float) -> Tensor:
        return p.Add.of(self, other)

    def __radd__(self, other: float) -> Tensor:
        return p.Add.of(self, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return p.Sub.of(self, other)

    def __rsub__(self, other: float) -> Tensor:
        return p.Sub.of(other, self)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return p.Mul.of(self, other)

    def __rmul__(self, other: float) -> Tensor:
        return p.Mul.of(self, other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return p.RealDiv.of(self, other)

    def __rtruediv__(self, other: float) -> Tensor:
        return p.RealDiv.of(other, self)

    def __floordiv__(self, other: Tensor | float) -> Tensor:
        return p.FloorDiv.of(self, other)

    def __mod__(self, other: Tensor | float) -> Tensor:
        return p.FloorMod.of(self, other)

    def __pow__(self, other: Tensor | float) -> Tensor:
        return self * self if other == 2 else p.Pow.of(self, other)

    def __rpow__(self, other: float) -> Tensor:
        return p.Pow.of(other, self)

    def __neg__(self) -> Tensor:
        return p.Neg.of(self)

    def __abs__(self) -> Tensor:
        return p.Abs.of(self)

    def __lt__(self, other: Tensor | float) -> Tensor:
        return p.Less.of(self, other)

    def __le__(self, other: Tensor | float) -> Tensor:
        return p.LessEqual.of(self, other)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return p.Greater.of(self, other)

    def __ge__(self, other: Tensor | float) -> Tensor:
        return p.GreaterEqual.of(self, other)

    def __and__(self, other: Tensor) -> Tensor:
        return p.LogicalAnd.of(self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return p.LogicalOr.of(self, other)

    def __invert__(self) -> Tensor:
        return p.LogicalNot.of(self)

    @property
    def rank(self) -> int:
        """How many axes there are. Asking declines the request where that is not known."""
        if self.format not in formats.PLAIN:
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
        sizes = [shape[each] for each in self.axes(axis)]
        if UNKNOWN in sizes:
            raise Declined(f"the op needs a size that is unknown (-1) in {list(shape)}", (self, "shape"))
        return prod(sizes)

    def reduce(self, primitive: Primitive, axis: Over, keep_dims: bool) -> Tensor:
        if axis is None:
            if not self.shape and primitive.rounds:
                return self
            # Neither the rank nor the meaning of the axes is needed for all of them.
            axes = () if self.shape == UNKNOWN_RANK else tuple(range(len(self.shape) or 1))
        else:
            axes = self.axes(axis)
            if not axes:
                return self
        attrs = {"axis": axes, "keep_dims": keep_dims}
        return primitive.apply((self,), attrs) if self.dtype in dtypes.REALS else primitive(self, **attrs)

    def sum(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(p.ReduceSum, axis, keep_dims)

    def max(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(p.ReduceMax, axis, keep_dims)

    def min(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(p.ReduceMin, axis, keep_dims)

    def mean(self, axis: Over = None, keep_dims: bool = True) -> Tensor:
        return self.reduce(p.ReduceSum, axis, keep_dims) / self.count(axis)

    def sum_to(self, shape: Shape) -> Tensor:
        """Undoes broadcasting: sums over the axes along which `shape` was repeated."""
        if self.shape == shape:
            return self
        if UNKNOWN_RANK in (shape, self.shape):
            if not shapes.is_scalar(shape):
                raise Declined("undoing a broadcast needs the rank, which is unknown ([-2])", (self, "shape"))
            return self.sum(keep_dims=False).reshape(shape)
        aligned = shapes.at_rank(shape, len(self.shape))
        axes = tuple(axis for axis, size in enumerate(self.shape) if aligned[axis] == 1 and size != 1)
        attrs = {"axis": axes, "keep_dims": len(shape) == len(self.shape)}
        total = p.ReduceSum.apply((self,), attrs) if axes else self
        return total if shapes.compatible(total.shape, shape) else total.reshape(shape)

    def astype(self, dtype: str) -> Tensor:
        if dtype == self.dtype:
            return self
        # AKG casts no complex tensor, so those are cast by parts.
        if dtype in dtypes.COMPLEXES:
            part = dtypes.PART[dtype]
            if self.dtype in dtypes.COMPLEXES:
                return p.Complex.of(p.CReal.of(self).astype(part), p.CImag.of(self).astype(part))
            return p.Complex.of(self.astype(part), self.full_like(0, part))
        if self.dtype in dtypes.COMPLEXES:
            return p.CReal.of(self).astype(dtype)
        if dtype not in dtypes.ALL:
            return p.Cast(self, dst_type=dtype)
        return p.Cast.apply((self,), {"dst_type": dtype})

    def floating(self) -> Tensor:
        """The tensor in the float type that the op computes in."""
        return self.astype(self.trace.float_dtype)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        return p.Reshape.apply((self,), {"shape": tuple(shape)})

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        return self if shape == self.shape else p.BroadcastTo.apply((self,), {"shape": tuple(shape)})

    def transpose(self, perm: Sequence[int]) -> Tensor:
        return p.Transpose.apply((self,), {"perm": tuple(perm)})

    def full_like(self, value: float, dtype: str | None = None) -> Tensor:
        if not shapes.is_static(self.shape):
            raise Declined(
                f"the op needs the sizes that are unknown (-1) in {list(self.shape)}", (self, "shape")
            )
        return self.trace.full(self.shape, value, dtype or self.dtype)

    @property
    def source(self) -> Tensor:
        """The input as the request has it, if this is one widened for computing; else the tensor itself."""
        return self.trace.sources.get(self, self)

    def assign(self, value: Tensor) -> Tensor:
        """Writes `value` to this input once the op has run, and gives `value`."""
        target = self.source
        if target.primitive is not None or target.value is not None:
            raise InvalidDefinition("only an input of the op can be written")
        self.trace.writes[target] = value = value.broadcast_to(p.Assign.infer((target, value), {})[0])
        return value
