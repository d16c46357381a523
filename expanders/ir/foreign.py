"""Primitives that graphs from elsewhere use. They can be read and run, but a reply may not use them."""

from collections.abc import Sequence

from expanders.ir import shapes
from expanders.ir.conversions import dtype_name, one_integer
from expanders.ir.dtypes import INTEGERS, NUMBERS
from expanders.ir.elementwise import Binary
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.signature import Signature, keyword
from expanders.ir.structural import Concatenation
from expanders.support.errors import InvalidRequest


class _Sum(Primitive):
    elementwise = True


class _OneHot(Primitive):
    signatures = (
        Signature("indices", dtype_group=None, dtypes=INTEGERS),
        Signature("on"),
        Signature("off"),
        keyword("depth", one_integer),
        keyword("axis", one_integer, -1),
    )

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        indices, on, off = operands
        if attrs["depth"] < 1 or not shapes.is_scalar(on.shape + off.shape):
            raise InvalidRequest("OneHot needs a positive depth, and scalars for on and off")
        axis = shapes.normalise_axis(attrs["axis"], len(indices.shape) + 1)
        return (*indices.shape[:axis], attrs["depth"], *indices.shape[axis:]), on.dtype, DEFAULT


class _ElemAny(Primitive):
    signatures = (Signature("x"), keyword("dst_type", dtype_name))

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return (), attrs["dst_type"], DEFAULT


FOREIGN = {
    primitive.name: primitive
    for primitive in (
        Binary("TensorAdd", NUMBERS),
        _Sum("AddN"),
        Concatenation("Concat"),
        _OneHot("OneHot"),
        _ElemAny("ElemAny"),
    )
}
