"""What a model brings to the IR: array constants, sizes as values, and shapes that a specification states.

No target lists these, and no writer leaves them in a graph as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from expanders.ir import dtypes
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive, constant
from expanders.ir.shapes import Shape, same
from expanders.ir.tensor import Tensor

if TYPE_CHECKING:
    from expanders.ir.arrays import Data


class _Internal(Primitive):
    def __init__(self, name: str, **traits: bool) -> None:
        super().__init__(name)
        self.key = f"internal {name}"
        vars(self).update(traits)


class _Array(_Internal):
    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return attrs["data"].shape, attrs["data"].dtype, DEFAULT


# The attr `data` holds the elements.
Constant = _Array("Constant", is_opaque=True)
# An array with sizes among its elements, which are read when the model runs.
Sizes = _Array("Sizes")


def array_of(data: Data) -> Tensor:
    return (Sizes if data.is_symbolic else Constant).emit((), {"data": data})


def literal_of(data: Data) -> Tensor | None:
    """The data as the one number that rules can see, if it is that. A constant operand has no -0."""
    if (
        data.size != 1
        or data.is_symbolic
        or not data.is_cheap
        or data.dtype not in dtypes.REALS | dtypes.BOOLS
    ):
        return None
    value = data.read().item()
    return None if repr(value) == "-0.0" else constant(value, data.dtype).broadcast_to(data.shape)


class _Assume(_Internal):
    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return attrs["shape"], operands[0].dtype, DEFAULT

    def bprop(self, *tensors: Any) -> Tensor:
        x, _, dy = tensors
        return assume(dy, x.shape)


# Its operand, whose shape is taken to be the attr `shape`.
Assume = _Assume("Assume", rounds=False, only_moves_data=True)
# The same, for a shape with new names in it. It stays, so that there is a tensor to read them from.
Introduce = _Assume("Introduce", rounds=False, only_moves_data=True, has_effect=True)

for _each in (Assume, Introduce):
    _each.lowering(lambda x, shape: x, exact=True)


def assume(x: Tensor, shape: Shape) -> Tensor:
    return x if same(x.shape, shape) else Assume.emit((x,), {"shape": shape})
