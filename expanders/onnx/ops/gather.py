"""Reading at positions that are data. Each op works out row-major positions, and is then one Gather."""

from functools import reduce
from math import prod

from expanders import primitives as p
from expanders.ir import shapes, sizes
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.onnx.adapting import adapter
from expanders.onnx.steps import Switch, part, shaped, standard
from expanders.ops import Count, Declined, Tensor, full, iota, where


def counting_along(axis: int, shape: Shape) -> Tensor:
    """Each element's coordinate on the axis, in a shape that broadcasts to this one."""
    return iota(shape[axis], "int64").reshape((shape[axis], *[1] * (len(shape) - axis - 1)))


def from_the_front(indices: Tensor, size: int) -> Tensor:
    indices = indices.astype("int64")
    return where(indices < 0, indices + size, indices)


def of_elements(shape: Shape, indices: Tensor, axis: int) -> Tensor:
    """The row-major position in `shape` of each index's element. Its other coordinates are its own."""
    if any(sizes.surely_less(m, n) for at, (m, n) in enumerate(zip(shape, indices.shape)) if at != axis):
        raise Declined(f"indices of shape {list(indices.shape)} reach past data of shape {list(shape)}")
    others = [
        counting_along(at, indices.shape) * prod(shape[at + 1 :])
        for at in range(len(shape))
        if at != axis and not sizes.same(indices.shape[at], 1)
    ]
    # What depends on no index is added up first, so that it folds.
    return reduce(p.Add, [*others, from_the_front(indices, shape[axis]) * prod(shape[axis + 1 :])])


def of_tuples(shape: Shape, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, int]:
    """The row-major position that each tuple names in the leading axes of `shape`, and how many those are."""
    *listed, length = indices.shape[: indices.rank] or (-1,)
    depth = batch_dims + int(length)
    if not batch_dims <= len(listed) or not batch_dims <= depth <= len(shape):
        raise Declined(f"indices of shape {list(indices.shape)} do not fit data of shape {list(shape)}")
    coordinates = [counting_along(at, tuple(listed)) for at in range(batch_dims)]
    coordinates += [
        from_the_front(part(indices, -1, at, at + 1).reshape(listed), size)
        for at, size in enumerate(shape[batch_dims:depth])
    ]
    terms = [each * prod(shape[at + 1 : depth]) for at, each in enumerate(coordinates)]
    return (reduce(p.Add, terms).broadcast_to(listed) if terms else full(listed, 0, "int64")), depth


def as_rows(x: Tensor, depth: int) -> Tensor:
    """With its first `depth` axes as one."""
    return x.reshape((prod(x.shape[:depth]), *x.shape[depth:]))


def taken(x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    """A composite graph cannot tell a scalar position from a vector of one."""
    shape = shapes.with_size(x.shape, axis, positions.shape)
    return p.Gather(x, positions.reshape(shapes.stored(positions.shape)), axis=axis).reshape(shape)


def of_one_rank(*tensors: Tensor) -> list[Tensor]:
    rank = next((x for x in tensors if x.shape != UNKNOWN_RANK), tensors[0]).rank
    return [shaped(x, *[None] * rank) for x in tensors]


@adapter("GatherElements", dtypes=("data",))
def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    data, indices = of_one_rank(data.source, indices)
    return taken(as_rows(data, data.rank), of_elements(data.shape, indices, data.axis(axis)))


@adapter("GatherND", dtypes=("data",))
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: Count = 0) -> Tensor:
    data = data.source
    positions, depth = of_tuples(data.shape[: data.rank], indices, batch_dims)
    return taken(as_rows(data, depth), positions)


@adapter("GatherND", dtypes=("data",), needs=("GatherND",))
def gather_nd_by_wide_indices(data: Tensor, indices: Tensor, *, batch_dims: Count = 0) -> Tensor:
    return standard("GatherND", data.source, indices.astype("int64"), batch_dims=batch_dims)


@adapter("ReverseSequence", dtypes=("x",))
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: Switch = 1, time_axis: Switch = 0) -> Tensor:
    x = x.source
    if batch_axis == time_axis:
        raise Declined("batch_axis and time_axis must differ")
    grid = x.shape[: x.axis(1) + 1]
    lengths = shaped(lengths, grid[batch_axis]).reshape((grid[batch_axis], *[1] * time_axis))
    time = counting_along(time_axis, grid)
    sources = where(time < lengths, lengths - 1 - time, time)
    return taken(as_rows(x, 2), of_elements(grid, sources, time_axis))
