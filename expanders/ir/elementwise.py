"""The kinds of primitive that work element by element: inference and local simplification."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from expanders.ir import dtypes, folding, shapes
from expanders.ir.conversions import dtype_name
from expanders.ir.node import NO_ATTRS, Attrs, Node
from expanders.ir.primitive import Inferred, Primitive, broadcast_with
from expanders.ir.signature import Signature, keyword

if TYPE_CHECKING:
    from expanders.ir.tensor import Tensor


class Elementwise(Primitive):
    """Operands of one dtype, broadcast together. `results` maps that dtype to the result's."""

    elementwise = True
    operand_names: tuple[str, ...]

    def __init__(
        self, name: str, takes: frozenset[str], *, results: dict[str, str] | None = None, rounds: bool = True
    ) -> None:
        super().__init__(name, [Signature(operand, dtypes=takes) for operand in self.operand_names])
        self.takes = takes
        self.results = results or {}
        self.rounds = rounds

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        trace = operands[0].trace
        if operands[0].value is not None and operands[-1].value is not None:
            value = folding.fold(self.name, [operand.value for operand in operands])
            shape, dtype, _ = self.infer(operands, attrs)
            if value is not None and trace.holds(value, dtype):
                return trace.full(shape, value, dtype)
        return trace.emit(self, operands, attrs)


class Unary(Elementwise):
    operand_names = ("x",)

    def of(self, x: Tensor) -> Tensor:
        """A call, with a short cut for an operand that plainly meets the signature."""
        if isinstance(x, Node) and x.dtype in self.takes and not self.attrs:
            return self.apply((x,))
        return self(x)

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        (x,) = operands
        return x.shape, self.results.get(x.dtype, x.dtype), x.format


class Binary(Elementwise):
    operand_names = ("x", "y")
    commutes = False
    # The constant that leaves the other operand as it is.
    identity: float | None = None

    def laws(self, *, commutes: bool = False, identity: float | None = None) -> Binary:
        self.commutes, self.identity = commutes, identity
        return self

    def of(self, x: Tensor | float, y: Tensor | float) -> Tensor:
        """A call, with a short cut for operands that plainly meet the signatures."""
        if not isinstance(x, Node):
            if not isinstance(y, Node):
                return self(x, y)
            x = y.trace.constant(x, y.dtype)
        elif not isinstance(y, Node):
            y = x.trace.constant(y, x.dtype)
        dtype = x.dtype
        if dtype != y.dtype or dtype not in self.takes or self.attrs:
            return self(x, y)
        if y.value is not None:
            if y.value == self.identity and not y.shape:
                return x
            if x.value is not None:
                return super().apply((x, y))
        elif self.commutes:
            if x.value is not None and x.value == self.identity and not x.shape:
                return y
            if (self.name, (y, x)) in x.trace.known:
                x, y = y, x
        if not y.shape or (x.shape == y.shape and x.format == y.format):
            shape, format = x.shape, x.format
        else:
            shape, format = broadcast_with(x.shape, x.format, y)
        return x.trace.emit(self, (x, y), NO_ATTRS, (shape, self.results.get(dtype, dtype), format))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        return super().apply(operands, attrs) if attrs or self.attrs else self.of(*operands)

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        x, y = operands
        shape, format = broadcast_with(x.shape, x.format, y)
        return shape, self.results.get(x.dtype, x.dtype), format


class Magnitude(Unary):
    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (x,) = operands
        return super().apply(x.operands if x.op == "Neg" else operands, attrs)


class ComplexPart(Unary):
    def __init__(self, name: str, position: int) -> None:
        super().__init__(name, dtypes.COMPLEXES, results=dtypes.PART, rounds=False)
        self.position = position

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (z,) = operands
        if z.op == "Complex":
            return z.operands[self.position].broadcast_to(z.shape)
        return super().apply(operands, attrs)


class Selection(Primitive):
    elementwise = True
    rounds = False
    signatures = (
        Signature("condition", dtype_group=None, dtypes=dtypes.BOOLS),
        Signature("x"),
        Signature("y"),
    )

    def of(self, condition: Tensor, x: Tensor | float, y: Tensor | float) -> Tensor:
        """x where the condition holds, else y: a call, with a short cut as in Binary."""
        if isinstance(condition, Node) and condition.dtype == "bool" and not self.attrs:
            if isinstance(x, Node):
                y = y if isinstance(y, Node) else x.trace.constant(y, x.dtype)
                if x.dtype == y.dtype:
                    return self.apply((condition, x, y))
            elif isinstance(y, Node):
                return self.apply((condition, y.trace.constant(x, y.dtype), y))
        return self(condition, x, y)

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        condition, x, y = operands
        inferred = shape, _, _ = self.infer(operands, attrs)
        if condition.value is not None:
            return (x if condition.value else y).broadcast_to(shape)
        # AKG computes garbage from a tensor operand that it would have to broadcast.
        spread = [
            each if each.shape == shape or each.is_constant else each.broadcast_to(shape) for each in operands
        ]
        return condition.trace.emit(self, tuple(spread), attrs, inferred)

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        condition, x, y = operands
        shape, format = condition.shape, condition.format
        for operand in (x, y):
            if operand.shape and (operand.shape != shape or operand.format != format):
                shape, format = broadcast_with(shape, format, operand)
        return shape, x.dtype, format


class Conversion(Primitive):
    elementwise = True
    signatures = (Signature("x"), keyword("dst_type", dtype_name))

    def apply(self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS) -> Tensor:
        (x,) = operands
        dtype = attrs["dst_type"]
        if x.primitive is self and dtypes.is_lossless(x.operands[0].dtype, x.dtype):
            (x,) = x.operands
        if x.dtype == dtype:
            return x
        if x.value is not None and shapes.is_static(x.shape):
            value = folding.convert(x.value, dtype in dtypes.INTEGERS)
            if x.trace.holds(value, dtype):
                return x.trace.full(x.shape, value, dtype)
        return x.trace.emit(self, (x,), attrs, (x.shape, dtype, x.format))

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return operands[0].shape, attrs["dst_type"], operands[0].format
