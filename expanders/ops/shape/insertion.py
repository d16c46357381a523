"""What ExpandDims and Unsqueeze share."""

from collections.abc import Sequence

from expanders.ir import shapes
from expanders.ops import Tensor


def insert_axes(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Each axis counts in the shape that the ones before it have left."""
    shape = list(x.shape)
    for inserted, axis in enumerate(axes, start=1):
        shape.insert(shapes.normalise_axis(axis, x.rank + inserted), 1)
        shapes.within_limits(tuple(shape), "axis")
    return x.reshape(shape)
