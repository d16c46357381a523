"""What only ONNX can say: a standard op kept whole, a shape taken on trust, and a run of unknown axes."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import sizes
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.signature import Kind, Signature

# A size whose name starts so stands for all the leading axes of a tensor of unknown rank, however many.
LEADING = "..."


def is_leading(size: object) -> bool:
    return isinstance(size, sizes.Size) and size.name.startswith(LEADING)


class _OfStatedShape(Primitive):
    signatures = (Signature("inputs", kind=Kind.VARIADIC, dtype_group=None),)

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return attrs["shape"], operands[0].dtype, DEFAULT


# Attrs: op_type, settings (pairs of the op's own attrs) and shape.
Standard = _OfStatedShape("Standard")

# Its operand, under the attr shape. Nothing is written for it.
Assume = _OfStatedShape("Assume")
Assume.rounds, Assume.only_moves_data = False, True
