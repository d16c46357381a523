"""Checks on how an op's inputs fit together. Inputs are passed by keyword, which names them in the error."""

from expanders.ir import shapes, sizes
from expanders.ir.formats import PLAIN
from expanders.ir.node import Attrs
from expanders.ir.shapes import Shape
from expanders.ir.tensor import Tensor
from expanders.support.errors import InvalidRequest
from expanders.wire.attrs import Inputs, OneOf


def expect_shape(shape: Shape, /, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.shape is not shape and not shapes.unify(tensor.shape, shape):
            raise InvalidRequest(
                f"{name} must have shape {list(shapes.stored(shape))}, got {list(tensor.shape)}",
                (tensor, "shape"),
            )


def expect_broadcastable(shape: Shape, /, **tensors: Tensor) -> None:
    """Each tensor broadcasts to this shape without enlarging it."""
    for name, tensor in tensors.items():
        joint = shapes.broadcast(shape, tensor.shape)
        if joint is None or not shapes.unify(joint, shape):
            raise InvalidRequest(
                f"{name} must broadcast to shape {list(shape)}, got {list(tensor.shape)}", (tensor, "shape")
            )


def expect_axes(names: str, /, **tensors: Tensor) -> None:
    """Each tensor has an axis for each of these names, such as "rows, columns"."""
    for name, tensor in tensors.items():
        if tensor.rank != names.count(",") + 1:
            raise InvalidRequest(
                f"{name} must have shape [{names}], got {list(tensor.shape)}", (tensor, "shape")
            )


def expect_multiple(x: Tensor, axis: int, factor: int, rule: str) -> None:
    """`rule` says in the op's own words that this axis divides by `factor`."""
    size = shapes.stored(x.shape)[x.axis(axis)]
    if sizes.is_known(size) and sizes.is_known(factor) and size % factor:
        raise InvalidRequest(f"{rule}, got {size} in shape {list(x.shape)}", (x, "shape"))


def last_axis(inputs: Inputs, attrs: Attrs) -> OneOf:
    """For `@assumes`, in an op that works on the last axis."""
    return OneOf(-1, len(inputs[0].shape) - 1) if inputs[0].format in PLAIN else OneOf(-1)
