"""The values of a graph, and a graph's structure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from expanders.ir.formats import DEFAULT
from expanders.ir.shapes import Shape

if TYPE_CHECKING:
    from expanders.ir.primitive import Primitive

Attrs = dict[str, Any]

NO_ATTRS: Attrs = {}


class TensorType(NamedTuple):
    shape: Shape
    dtype: str
    format: str = DEFAULT
    # The stored shape holds more elements than the logical one.
    padded: bool = False


class Node:
    """One value: an input, a constant, or what a primitive makes of its operands."""

    __slots__ = ("attrs", "dtype", "format", "name", "operands", "primitive", "shape", "value")

    def __init__(
        self,
        shape: Shape,
        dtype: str,
        format: str = DEFAULT,
        primitive: Primitive | None = None,
        operands: tuple[Node, ...] = (),
        attrs: Attrs = NO_ATTRS,
        value: Any = None,
        name: str = "",
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.format = format
        self.primitive = primitive
        self.operands = operands
        self.attrs = attrs
        # The number that every element is known to be: set on constants and on their broadcasts.
        self.value = value
        self.name = name

    @property
    def is_constant(self) -> bool:
        return self.primitive is None and self.value is not None

    @property
    def op(self) -> str:
        """The primitive's name; empty for an input or a constant."""
        return self.primitive.name if self.primitive else ""

    def __repr__(self) -> str:
        return f"<{self.name or self.op or 'tensor'}: {self.dtype}{list(self.shape)}>"
