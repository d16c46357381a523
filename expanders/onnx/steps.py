"""What an adapter is written with, besides `expanders.ops`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Optional, cast

import expanders
from expanders import primitives as p
from expanders.expansion.annotations import AttrAnnotation, InputAnnotation
from expanders.ir import conversions, dtypes, sizes
from expanders.ir.arrays import Array, Data, rounded
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Attrs, Node
from expanders.ir.primitive import Inferred, Primitive
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.ir.slices import END
from expanders.ir.tensor import Tensor
from expanders.onnx.nodes import onnx_op
from expanders.passes.fold import data_of
from expanders.primitives.constants import Assume, Introduce, array_of, assume
from expanders.support.errors import Declined

Switch = Literal[0, 1]


def _some_unknown(values: Any) -> tuple[Optional[int], ...]:
    listed = values if isinstance(values, tuple) else (values,)
    return tuple(each if each is None else conversions.integer(each) for each in listed)


def _any_number(value: Any) -> float:
    if not isinstance(value, (int, float)):
        raise TypeError
    return value


# A shape input, with None for each element that is only known when the model runs.
PartlyKnown = Annotated[
    tuple[Optional[int], ...], AttrAnnotation("a list of integers", {"type": "array"}, _some_unknown)
]
# Unlike `float`, it may be infinite or NaN.
Number = Annotated[float, AttrAnnotation("a number", {"type": "number"}, _any_number)]


def refused(cure: str = "") -> InputAnnotation:
    """For `Annotated[Optional[Tensor], refused()]`: an input that is there only to be declined by name."""
    return InputAnnotation(cure and f"; {cure}", frozenset())


def standard(op_type: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
    """A standard op's first result, as the newest opset means it. A target keeps the node or expands it.

    An input that sets a shape is given as a keyword, in Python values. An attr that is None is left out.
    """
    return standard_results(1, op_type, *inputs, **attrs)[0]


def standard_results(count: int, op_type: str, *inputs: Tensor | None, **attrs: Any) -> tuple[Tensor, ...]:
    mark = sizes.last_fresh()
    node = onnx_op(op_type, inputs, attrs, count).applied_to([each for each in inputs if each is not None])
    if not node.dtype:
        raise node.primitive.inferred_types()[1]
    if mark == sizes.last_fresh():
        return node.results
    # The node may be merged with its twin in another expansion, which has other names for the new sizes.
    return tuple(
        each if each.shape == UNKNOWN_RANK else Assume.emit((each,), {"shape": each.shape})
        for each in node.results
    )


def ours(op: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
    """The one result of the op of this name in our catalogue."""
    return cast(Tensor, getattr(expanders, f"expand_{op.lower()}")(*inputs, **attrs))


def array(values: Any, dtype: str) -> Tensor:
    """A constant of any shape. Its integers may be sizes."""
    return array_of(Data.of(values, dtype))


def known(x: Tensor) -> Array | None:
    """The elements of a number, a size or a short list of indices, if they are known. Weights are not."""
    data = data_of(x)
    if data is None or not data.is_cheap:
        return None
    elements = data.read()
    return None if data.is_symbolic and any(each is None for each in elements.flat) else elements


def shaped(x: Tensor, *shape: int | None) -> Tensor:
    """x, in the shape that the op's specification gives it. None stands for whatever size x has there.

    This is how a tensor gets a rank, and how sizes that must agree get one name.
    """
    if x.shape == UNKNOWN_RANK:
        stated = tuple(sizes.fresh() if size is None else size for size in shape)
        return Introduce.emit((x,), {"shape": stated})
    if len(x.shape) != len(shape):
        raise Declined(f"an input must have rank {len(shape)}, got {len(x.shape)}")
    for old, new in zip(x.shape, shape):
        if new is not None and not sizes.agree(old, new):
            raise Declined(f"an input of shape {list(x.shape)} must have a size of {new} where it has {old}")
    return assume(x, tuple(old if new is None else new for old, new in zip(x.shape, shape)))


def trailing(x: Tensor, *axes: int, beside: Tensor | None = None) -> Tensor:
    """x with these axes at hand, and those of `beside`. If they count from the end, it needs no rank."""
    if x.shape != UNKNOWN_RANK:
        return x
    if max(axes, default=-1) >= 0:
        raise Declined(f"axis {max(axes)} counts from the front, and the rank of the input is unknown")
    count = max(-min(axes, default=0), len(beside.shape) if beside is not None else 0)
    return shaped(x, sizes.leading(), *[None] * count)


def part(x: Tensor, axis: int, begin: int, end: int) -> Tensor:
    """A slice that the op's specification puts within the axis. `x[a:b]` would not take that on trust."""
    axis = x.axis(axis)
    if sizes.same(end - begin, x.shape[axis]):
        return x
    if sizes.surely_less(x.shape[axis], end):
        raise Declined(f"an input of shape {list(x.shape)} must have a size of {end} or more on axis {axis}")
    return p.StridedSlice(x, begin=(*[0] * axis, begin), end=(*[END] * axis, end), strides=[1] * (axis + 1))


def in_floats(x: Tensor) -> Tensor:
    return x if x.dtype in dtypes.FLOATS else x.astype("float64")


def rows_of(table: Tensor, indices: Tensor) -> Tensor:
    """Gathered before they are widened: the table may be most of the model."""
    return p.Gather(shaped(table.source, None, None), indices, axis=0).astype(table.dtype)


class _Convert(Primitive):
    def infer(self, operands: Sequence[Node], attrs: Attrs) -> Inferred:
        return operands[0].shape, attrs["dst_type"], DEFAULT

    def compute(self, *arrays: Any) -> Any:
        return rounded(arrays[0], self.attrs["dst_type"])


# A Cast from or to a dtype that only ONNX has. It is folded, or else it is ONNX's Cast.
Convert = _Convert("Cast of a dtype that only ONNX has")


def converted(x: Tensor, dtype: str) -> Tensor:
    """`astype` for integers of fewer than 8 bits, to or from which the values must fit."""
    if x.dtype == dtype or {x.dtype, dtype} <= dtypes.ALL:
        return x.astype(dtype)
    return Convert.emit((x,), {"dst_type": dtype})


@Convert.simplification
def _through_a_narrow_type(x: Tensor, *, dst_type: str) -> Tensor | None:
    """The values fit it, so a target need not have it."""
    return (
        converted(x.operands[0], dst_type) if x.primitive is Convert and x.dtype not in dtypes.ALL else None
    )
