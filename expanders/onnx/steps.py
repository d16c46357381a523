"""What an adapter is written with, besides `expanders.ops`."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, NamedTuple, cast

from onnx import TypeProto, helper

import expanders
from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.ir.slices import END
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.adapting import ADAPTERS
from expanders.onnx.inference import Scope
from expanders.onnx.opaque import LEADING, Assume, Standard, is_leading
from expanders.onnx.target import OnnxTarget
from expanders.onnx.type_protos import Dim, dims_of, infer, tensor_type
from expanders.support.errors import Declined


class Place(NamedTuple):
    """Where the node that is being expanded stands."""

    target: OnnxTarget
    scope: Scope


place: ContextVar[Place] = ContextVar("place")


def current_target() -> OnnxTarget:
    return place.get().target


def _fresh(prefix: str = "") -> int:
    size: int = sizes.named(prefix + place.get().scope.fresh_name())
    return size


def shaped(x: Tensor, *shape: int | None) -> Tensor:
    """x, in the shape that the op's specification gives it. None stands for whatever size x has there.

    This is how a tensor gets a rank, and how sizes that must agree get one name.
    """
    if x.shape != UNKNOWN_RANK and len(x.shape) != len(shape):
        raise Declined(f"an input must have rank {len(shape)}, got {len(x.shape)}")
    actual = [_fresh() for _ in shape] if x.shape == UNKNOWN_RANK else x.shape
    stated = tuple(old if new is None else new for old, new in zip(actual, shape))
    for old, new in zip(actual, stated):
        if not sizes.agree(old, new):
            raise Declined(f"an input of shape {list(x.shape)} must have a size of {new} where it has {old}")
    return x if shapes.same(x.shape, stated) else Assume.emit((x,), {"shape": stated})


def trailing(x: Tensor, *axes: int, beside: Tensor | None = None) -> Tensor:
    """x with these axes at hand, and those of `beside`. If they count from the end, it needs no rank."""
    if x.shape != UNKNOWN_RANK:
        return x
    if max(axes, default=-1) >= 0:
        raise Declined(f"axis {max(axes)} counts from the front, and the rank of the input is unknown")
    count = max(-min(axes, default=0), len(beside.shape) if beside is not None else 0)
    return shaped(x, _fresh(LEADING), *[None] * count)


def standard(op_type: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
    """A standard op's first result: from the op itself where the target has it, else from its adapter."""
    target = current_target()
    attrs = {name: value for name, value in attrs.items() if value is not None}
    operands = tuple(each for each in inputs if each is not None)
    if target.has_op(op_type):
        settings = {"op_type": op_type, "settings": tuple(attrs.items())}
        return Standard.emit(operands, {**settings, "shape": _result_shape(op_type, operands, attrs)})
    if (protos.STANDARD, op_type) not in ADAPTERS:
        raise Declined(f"it needs {op_type}, which the target lacks at opset {target.opset}")
    result = ADAPTERS[protos.STANDARD, op_type](operands, attrs)[0]
    assert result is not None
    return result


def _result_shape(op_type: str, operands: tuple[Tensor, ...], attrs: dict[str, Any]) -> Shape:
    by_name = {_dim(size): size for each in operands for size in each.shape}
    types = {f"x{at}": type_of(each) for at, each in enumerate(operands)}
    node = helper.make_node(op_type, list(types), ["y"], **attrs)
    dims = dims_of(infer(node, {protos.STANDARD: current_target().opset}, types, {}).get("y", TypeProto()))
    if dims is None:
        return shapes.named(UNKNOWN_RANK)
    return tuple(
        dim if isinstance(dim, int) else by_name[dim] if dim in by_name else _fresh() for dim in dims
    )


def _dim(size: Any) -> Dim:
    return (size.name or f"({size})") if isinstance(size, sizes.Size) else int(size)


def type_of(x: Tensor) -> TypeProto:
    has_rank = x.shape != UNKNOWN_RANK and not any(map(is_leading, x.shape))
    dims = list(map(_dim, x.shape))
    return tensor_type(protos.elem_type_of(x.dtype), dims if has_rank else None)


def part(x: Tensor, axis: int, begin: int, end: int) -> Tensor:
    """A slice that the op's specification puts within the axis. `x[a:b]` would not take that on trust."""
    axis = x.axis(axis)
    if sizes.same(end - begin, x.shape[axis]):
        return x
    if sizes.surely_less(x.shape[axis], end):
        raise Declined(f"an input of shape {list(x.shape)} must have a size of {end} or more on axis {axis}")
    return p.StridedSlice(x, begin=(*[0] * axis, begin), end=(*[END] * axis, end), strides=[1] * (axis + 1))


def namesake(size: int) -> int:
    """The same size of the first input that the model declares alike. What is made of it can be shared.

    Names may lie, so this is only for where another size would do no harm.
    """
    first = place.get().scope.namesakes.get(str(size))
    return size if first is None else cast(int, sizes.named(first))


def ours(op: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
    """The one result of the op of this name in our catalogue."""
    return cast(Tensor, getattr(expanders, f"expand_{op.lower()}")(*inputs, **attrs))


def in_floats(x: Tensor) -> Tensor:
    return x if x.dtype in dtypes.FLOATS else x.astype("float64")


def rows_of(table: Tensor, indices: Tensor) -> Tensor:
    """Gathered before they are widened: the table may be most of the model."""
    return p.Gather(shaped(table.source, None, None), indices, axis=0).astype(table.dtype)
