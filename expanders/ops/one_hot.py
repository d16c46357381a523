"""Marking the position that an index names."""

from expanders.ir import dtypes
from expanders.ir.tensor import Tensor
from expanders.ops.functions import iota


def comparable(indices: Tensor) -> Tensor:
    """The indices in a signed type that also holds any count of classes."""
    return indices.astype("int64" if dtypes.FINITE_RANGE[indices.dtype][1] >= 2**31 else "int32")


def one_hot(indices: Tensor, count: int, axis: int) -> Tensor:
    """A bool tensor with a new axis of `count`, true at the index. One out of range marks nothing."""
    indices = comparable(indices)
    positions = iota(count, dtype=indices.dtype).reshape((count, *[1] * (indices.rank - axis)))
    return positions == indices.reshape((*indices.shape[:axis], 1, *indices.shape[axis:]))
