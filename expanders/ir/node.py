"""The values of a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

from expanders.ir.formats import DEFAULT
from expanders.ir.shapes import Shape

Attrs = dict[str, Any]

NO_ATTRS: Attrs = {}


class TensorType(NamedTuple):
    shape: Shape
    dtype: str
    format: str = DEFAULT
    # The stored shape holds more elements than the logical one.
    padded: bool = False


class Node:
    """One value: an input, a constant, or what a primitive makes of its operands.

    A node with several results is the first of them. Each further one has the node as its only operand.
    """

    __slots__ = (
        "attrs",
        "dtype",
        "format",
        "further_results",
        "name",
        "notes",
        "operands",
        "origin",
        "primitive",
        "shape",
        "value",
    )

    def __init__(
        self,
        shape: Shape,
        dtype: str,
        format: str = DEFAULT,
        primitive: Any = None,
        operands: tuple[Any, ...] = (),
        attrs: Attrs = NO_ATTRS,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.format = format
        # A Primitive, which is declared in terms of nodes.
        self.primitive = primitive
        self.operands = operands
        self.attrs = attrs
        # The number that every element is known to be: set on constants and on their broadcasts.
        self.value: Any = None
        self.further_results: tuple[Any, ...] = ()
        # What only a node that was read from a graph has: its name there, its attrs as they were given, and
        # its position and the words that point a user to it. `rewrite` hands them on.
        self.name = ""
        self.notes = NO_ATTRS
        self.origin: tuple[int, str] | None = None

    @property
    def is_constant(self) -> bool:
        return self.primitive is None and self.value is not None

    @property
    def is_input(self) -> bool:
        return self.primitive is None and self.value is None

    @property
    def op(self) -> str:
        """The primitive's name; empty for an input or a constant."""
        return self.primitive.name if self.primitive else ""

    @property
    def results(self) -> tuple[Any, ...]:
        return (self, *self.further_results)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype, self.format)

    def __repr__(self) -> str:
        return f"<{self.name or self.op or 'tensor'}: {self.dtype}{list(self.shape)}>"
