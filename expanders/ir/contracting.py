"""The kinds of primitive that combine many elements into one."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import dtypes, shapes
from expanders.ir.conversions import boolean, dtype_name, integers
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK
from expanders.ir.signature import Signature, keyword
from expanders.support.errors import InvalidRequest

_DST_TYPE = keyword("dst_type", dtype_name)


class Reduction(Primitive):
    """An empty `axis` means every axis."""

    signatures = (
        Signature("x", dtypes=dtypes.REALS),
        keyword("axis", integers, ()),
        keyword("keep_dims", boolean, False),
    )

    def __init__(self, name: str, *, rounds: bool, gives: str | None = None) -> None:
        super().__init__(name)
        self.rounds = rounds
        self.gives = gives

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        (x,) = operands
        dtype = self.gives or x.dtype
        if x.shape == UNKNOWN_RANK:
            return UNKNOWN_RANK if attrs["keep_dims"] or attrs["axis"] else (), dtype, DEFAULT
        axes = shapes.normalise_axes(attrs["axis"], len(x.shape)) or range(len(x.shape))
        if attrs["keep_dims"]:
            return tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)]), dtype, x.format
        return tuple([size for axis, size in enumerate(x.shape) if axis not in axes]), dtype, DEFAULT


class MatrixProduct(Primitive):
    signatures = (
        Signature("a", dtypes=dtypes.REALS),
        Signature("b", dtypes=dtypes.REALS),
        keyword("transpose_a", boolean, False),
        keyword("transpose_b", boolean, False),
        _DST_TYPE,
    )

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        a, b = operands
        batch = shapes.broadcast(a.shape[:-2], b.shape[:-2])
        if batch is not None and min(len(a.shape), len(b.shape)) >= 2:
            rows, inner = a.shape[:-3:-1] if attrs["transpose_a"] else a.shape[-2:]
            also_inner, columns = b.shape[:-3:-1] if attrs["transpose_b"] else b.shape[-2:]
            if shapes.compatible((inner,), (also_inner,)):
                return (*batch, rows, columns), attrs["dst_type"], DEFAULT
        raise InvalidRequest(f"shapes must multiply, got {list(a.shape)} and {list(b.shape)}", (b, "shape"))


class Convolution(Primitive):
    """NHWC by OHWI, without padding. The last two numbers of `stride` and `dilation` are H and W."""

    signatures = (
        Signature("x", dtypes=dtypes.FLOATS),
        Signature("weight", dtypes=dtypes.FLOATS),
        keyword("stride", integers, (1, 1, 1, 1)),
        keyword("dilation", integers, (1, 1, 1, 1)),
        _DST_TYPE,
    )

    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        x, weight = operands
        stride, dilation = attrs["stride"], attrs["dilation"]
        if len(stride) != 4 or len(dilation) != 4 or min(stride + dilation) < 1:
            raise InvalidRequest("stride and dilation must each be four positive numbers")
        if len(x.shape) == len(weight.shape) == 4 and shapes.compatible(x.shape[3:], weight.shape[3:]):
            sizes = [
                size if size == UNKNOWN else max((size - (taps - 1) * gap - 1) // step + 1, 0)
                for size, taps, step, gap in zip(x.shape[1:3], weight.shape[1:3], stride[2:], dilation[2:])
            ]
            if all(sizes):
                return (x.shape[0], *sizes, weight.shape[0]), attrs["dst_type"], x.format
        raise InvalidRequest(
            f"weight must fit the padded input {list(x.shape)}, got {list(weight.shape)}", (weight, "shape")
        )
