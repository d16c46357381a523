"""Storing a value in an input, once the graph has run."""

from expanders.ir.conversions import boolean
from expanders.ir.node import Node
from expanders.ir.primitive import Inferred
from expanders.ir.signature import Access, Signature, keyword
from expanders.ir.tensor import written_shape
from expanders.primitives.declaring import BuiltIn

_WRITE = (Signature("target", Access.WRITE), Signature("value"))

Assign = BuiltIn(
    "Assign",
    _WRITE,
    meaning=(
        "Gives `value`, and stores it in the input `target` once the whole graph has run. Every read of "
        "`target` sees its old value."
    ),
    infer=lambda target, value: (written_shape(target, value), value.dtype, value.format),
    kernel=lambda np, target, value: np.broadcast_to(value, target.shape),
    gradient=lambda target, value, y, dy: (None, dy),
    rounds=False,
    has_effect=True,
    is_repeatable=False,
)
Assign.example((3, 4), (3, 4))


def _passed_through(target: Node, value: Node, through: Node, fake_output: bool) -> Inferred:
    written_shape(target, value)
    return through.shape, through.dtype, through.format


InplaceAssign = BuiltIn(
    "InplaceAssign",
    (*_WRITE, Signature("through", dtype_group=None), keyword("fake_output", boolean, True)),
    meaning=(
        "Gives `through`, and stores `value` in the input `target` once the whole graph has run. Every read "
        "of `target` sees its old value. `fake_output` changes no value."
    ),
    infer=_passed_through,
    kernel=lambda np, target, value, through, fake_output: through,
    gradient=lambda target, value, through, y, dy, fake_output: (None, None, dy),
    rounds=False,
    has_effect=True,
    is_repeatable=False,
)
InplaceAssign.example((3, 4), (3, 4), (5,))

WRITES = frozenset({Assign, InplaceAssign})
