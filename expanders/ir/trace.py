"""Trace: the nodes that an op emits as it runs on symbolic tensors."""

from __future__ import annotations

from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Callable, ClassVar, NamedTuple

from expanders.ir import dtypes
from expanders.ir import primitives as p
from expanders.ir.formats import DEFAULT
from expanders.ir.node import NO_ATTRS, Attrs
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.shapes import Shape
from expanders.ir.symbolic import Size
from expanders.ir.tensor import Tensor
from expanders.support.errors import Declined, InvalidDefinition, InvalidRequest, brief

# From a function's argument, its result and the result's gradient, to the argument's gradient.
DerivativeRule = Callable[[Tensor, Tensor, Tensor], Tensor]


class Derivative(NamedTuple):
    """Stands for all the steps between an argument and a result when they are differentiated."""

    argument: Tensor
    rule: DerivativeRule
    elementwise: bool


class Trace:
    """Nodes in dependency order, each distinct one once."""

    __slots__ = ("derivatives", "float_dtype", "known", "nodes", "sources", "writes")

    # For an op without inputs, which has no tensor to reach its trace through.
    current: ClassVar[ContextVar[Trace]] = ContextVar("trace")

    def __init__(self, float_dtype: str = "float32") -> None:
        self.float_dtype = float_dtype
        self.nodes: list[Tensor] = []
        self.known: dict[tuple[Any, ...], Tensor] = {}
        # A widened input -> the input.
        self.sources: dict[Tensor, Tensor] = {}
        # An input -> its value after the op.
        self.writes: dict[Tensor, Tensor] = {}
        # A building block's result -> its derivative.
        self.derivatives: dict[Tensor, Derivative] = {}

    def release(self) -> None:
        """Breaks the cycles between the trace and its tensors, so that both are freed at once."""
        del self.nodes, self.known, self.sources, self.writes, self.derivatives

    def input(self, shape: Shape, dtype: str, format: str = DEFAULT) -> Tensor:
        return Tensor(self, shape, dtype, format)

    def emit(
        self,
        primitive: Primitive,
        operands: tuple[Tensor, ...],
        attrs: Attrs = NO_ATTRS,
        inferred: Inferred | None = None,
    ) -> Tensor:
        """The node for this application: an equal one from before, or a new one.

        A caller that has the result's type at hand passes it as `inferred`.
        """
        key = (primitive.name, operands, *attrs.items()) if attrs else (primitive.name, operands)
        tensor = self.known.get(key)
        if tensor is None:
            shape, dtype, format = inferred or primitive.infer(operands, attrs)
            tensor = self.known[key] = Tensor(self, shape, dtype, format, primitive, operands, attrs)
            self.nodes.append(tensor)
        return tensor

    def emit_distinct(self, primitive: Primitive, operands: tuple[Tensor, ...], attrs: Attrs) -> Tensor:
        """A new node that is shared with no other."""
        tensor = Tensor(self, *primitive.infer(operands, attrs), primitive, operands, attrs)
        self.nodes.append(tensor)
        return tensor

    @staticmethod
    def holds(value: float, dtype: str) -> bool:
        """Whether `full` can make a tensor of this number."""
        if dtype not in dtypes.FINITE_RANGE:
            return isinstance(value, bool) and dtype == "bool"
        lowest, highest = dtypes.FINITE_RANGE[dtype]
        return lowest <= value <= highest and (dtype in dtypes.FLOATS or value % 1 == 0)

    def constant(self, value: Any, dtype: str) -> Tensor:
        tensor = self.known.get((dtype, value))
        if tensor is None:
            if dtype not in dtypes.REALS:
                return self.full((), value, dtype)
            # Every size that is within the limits is exact in a Python float and finite in a float32.
            is_symbolic = type(value) is Size and dtype in ("float32", "float64")
            number = value if is_symbolic else _in_dtype(value, dtype)
            tensor = self.known[dtype, value] = Tensor(self, (), dtype, DEFAULT)
            tensor.value = number
        return tensor

    def full(self, shape: Shape, value: float, dtype: str) -> Tensor:
        if dtype in dtypes.REALS:
            return self.constant(value, dtype).broadcast_to(shape)
        # The wire has no bool or complex constants.
        if dtype in dtypes.COMPLEXES:
            parts = (self.full(shape, part, dtypes.PART[dtype]) for part in (value, 0))
            return self.emit(p.Complex, tuple(parts))
        tensor = self.emit(p.Cast, (self.full(shape, bool(value), "int32"),), {"dst_type": "bool"})
        tensor.value = bool(value)
        return tensor


@lru_cache(maxsize=256)
def _in_dtype(value: float, dtype: str) -> float:
    if not isinstance(value, (int, float)):
        raise InvalidDefinition(f"an operand must be a tensor or a number, got {brief(value)}")
    is_float = dtype in dtypes.FLOATS
    if not Trace.holds(value, dtype):
        if not is_float and value % 1:
            raise InvalidRequest(f"a constant for an {dtype} tensor must be whole, got {value}")
        raise Declined(f"the constant {value} is not a finite {dtype}")
    # 0.0 and -0.0 are one key here, so the bytes of a reply must not depend on which came first.
    return float(value) + 0.0 if is_float else int(value)
