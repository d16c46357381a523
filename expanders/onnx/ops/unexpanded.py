"""The types of ops that are never expanded, so that the nodes after them still have sizes."""

from typing import Any, Optional

from expanders.ir import shapes, sizes
from expanders.onnx import protos
from expanders.onnx.adapting import AS_COMPUTED, type_rule
from expanders.onnx.steps import Convert
from expanders.ops import Tensor, full


@type_rule("BitShift")
@type_rule("BitwiseAnd")
@type_rule("BitwiseOr")
@type_rule("BitwiseXor")
def of_two_integers(a: Tensor, b: Tensor, **attrs: Any) -> Tensor:
    return a + b


@type_rule("BitwiseNot")
def of_one_integer(x: Tensor) -> Tensor:
    return x


@type_rule("BitCast", dtypes=(AS_COMPUTED,))
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return Convert.emit((x,), {"dst_type": protos.dtype_name(to)})


@type_rule("Det")
def determinant(x: Tensor) -> Tensor:
    return full(x.shape[: x.axis(-2)], 0, x.dtype)


@type_rule("NonZero")
def non_zero(x: Tensor) -> Tensor:
    # Runtimes disagree on a scalar.
    return full((x.rank or sizes.fresh(), sizes.fresh()), 0, "int64")


@type_rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: Optional[int] = None) -> Tensor:
    count = [sizes.fresh()]
    return full(count if axis is None else shapes.with_size(x.shape, x.axis(axis), count), 0, x.dtype)


@type_rule("NonMaxSuppression")
def selected_boxes(*inputs: Optional[Tensor], **attrs: Any) -> Tensor:
    return full((sizes.fresh(), 3), 0, "int64")
