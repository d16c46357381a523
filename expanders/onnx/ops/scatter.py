"""Writing at positions that are data. Each op is a write of rows, in the best way that a target has.

No way compares each row with each position.
"""

from math import prod
from typing import Any, Callable, Literal, Optional

from expanders import primitives as p
from expanders.ir import dtypes, sizes
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import adapter, type_rule
from expanders.onnx.ops.cumulative import apart, powers_of_two_below, scanned
from expanders.onnx.ops.gather import as_rows, counting_along, of_elements, of_one_rank, of_tuples, taken
from expanders.onnx.steps import part, shaped, standard, standard_results
from expanders.ops import Declined, Tensor, concat, full, iota, maximum, minimum, where

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINE = {"add": p.Add, "mul": p.Mul, "max": maximum, "min": minimum}

# Takes the rows, positions from the front, a row of updates for each, and any reduction but the mean.
Write = Callable[[Tensor, Tensor, Tensor, str], Tensor]


def _beside(vector: Tensor, rows: Tensor) -> Tensor:
    return vector.reshape((*vector.shape, *[1] * (rows.rank - 1)))


def _grouped(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> tuple[Tensor, Tensor]:
    """The positions in order, and beside the last of each run of equal ones, its row's new value."""
    if not sizes.same(positions.shape[0], 1):
        positions, order = standard_results(2, "TopK", positions, K=positions.shape, axis=0, largest=0)
        updates = taken(updates, order)
    if reduction == "none":
        return positions, updates
    combine = _COMBINE[reduction]

    def within_a_run(earlier: Tensor, later: Tensor, distance: int) -> Tensor:
        return where(_beside(p.Equal(*apart(positions, 0, distance)), later), combine(earlier, later), later)

    return positions, combine(taken(rows, positions), scanned(updates, 0, within_a_run))


def _by_searching(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """Each row finds its update by a binary search, and is gathered."""
    positions, updates = _grouped(rows, positions, updates, reduction)
    size, count = rows.shape[0], positions.shape[0]
    keys, own = concat([full((1,), -1, "int64"), positions]), iota(size, "int64")
    found = full((1,), 0, "int64")
    for step in reversed(powers_of_two_below(count + 1)):
        trial = minimum(found + step, count)
        found = where(own < taken(keys, trial), found, trial)
    return taken(concat([rows, updates]), where(taken(keys, found) == own, found + (size - 1), own))


def _by_scatter_nd(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction != "none":
        raise Declined("onnxruntime's ScatterND may combine into one row from two threads")
    return standard("ScatterND", rows, positions[:, None], updates)


def _by_scatter_elements(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
    indices = _beside(positions, rows).broadcast_to(updates.shape)
    return standard("ScatterElements", rows, indices, updates, reduction=reduction)


def _by_scatter_add(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction != "add":
        raise Declined("ScatterAdd only adds")
    return p.ScatterAdd(rows, positions, updates, axis=0)


def _once_a_row(overwrite: Write) -> Write:
    """For a target that can only overwrite. All but the last update of each row go to spare rows."""

    def write(rows: Tensor, positions: Tensor, updates: Tensor, reduction: str) -> Tensor:
        positions, updates = _grouped(rows, positions, updates, reduction)
        size, count = rows.shape[0], positions.shape[0]
        following = part(concat([positions, full((1,), -1, "int64")]), 0, 1, count + 1)
        positions = where(positions == following, iota(count, "int64") + size, positions)
        return part(overwrite(concat([rows, updates]), positions, updates, "none"), 0, 0, size)

    return write


def _mean(write: Write, rows: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    """Each term is divided first, so that no sum overflows."""
    counts = write(full(rows.shape[:1], 1, "int64"), positions, positions.full_like(1), "add")
    dtype = rows.dtype if rows.dtype in dtypes.FLOATS or rows.dtype == "uint64" else "int64"
    x, n = rows.astype(dtype), _beside(counts, rows).astype(dtype)
    u, m = updates.astype(dtype), taken(n, positions)
    if dtype in dtypes.FLOATS:
        return write(x / n, positions, u / m, "add")
    return write(x // n, positions, u // m, "add") + write(x % n, positions, u % m, "add") // n


def _written(
    write: Write, data: Tensor, depth: int, positions: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    """`positions` are row-major in the first `depth` axes of the data."""
    if reduction == "none":
        data, updates = data.source, updates.source
    updates = shaped(updates, *positions.shape, *data.shape[depth:])
    if sizes.same(prod(updates.shape), 0):
        return data
    rows, updates = as_rows(data, depth), as_rows(updates, positions.rank)
    positions = as_rows(positions, positions.rank)
    if reduction == "mean":
        rows = _mean(write, rows, positions, updates)
    elif data.dtype == "bool" and reduction != "none":
        rows = write(rows.astype("int32"), positions, updates.astype("int32"), reduction)
    else:
        rows = write(rows, positions, updates, reduction)
    return rows.astype(data.dtype).reshape(data.shape)


def _declare(write: Write, *needs: str) -> None:
    @adapter("ScatterND", dtypes=("data",), needs=needs)
    def scatter_nd(
        data: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
    ) -> Tensor:
        if updates.shape != UNKNOWN_RANK:
            # The ranks tell how long a tuple is.
            listed = indices.rank - 1
            indices = shaped(indices, *[None] * listed, listed + data.rank - updates.rank)
        positions, depth = of_tuples(data.shape[: data.rank], indices)
        return _written(write, data, depth, positions, updates, reduction)

    @adapter("ScatterElements", dtypes=("data",), needs=needs)
    def scatter_elements(
        data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
    ) -> Tensor:
        data, indices, updates = of_one_rank(data, indices, updates)
        return _written(
            write, data, data.rank, of_elements(data.shape, indices, data.axis(axis)), updates, reduction
        )


_declare(_by_searching)
_declare(_by_scatter_nd, "ScatterND")
_declare(_by_scatter_elements, "ScatterElements")
_declare(_once_a_row(_by_scatter_nd), "ScatterND")
_declare(_once_a_row(_by_scatter_elements), "ScatterElements")
_declare(_by_scatter_add, "ScatterAdd")


@adapter("Scatter", dtypes=("data",))
def scatter(data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Tensor:
    return standard("ScatterElements", data.source, indices, updates.source, axis=axis)


CacheMode = Literal["linear", "circular"]


def _as_sequences(
    cache: Tensor, update: Tensor, starts: Optional[Tensor], axis: int
) -> tuple[Tensor, Tensor, Tensor, int]:
    """Also each sample's start, in a shape that broadcasts to the axes up to the sequence's."""
    cache, update = of_one_rank(cache.source, update.source)
    axis = cache.axis(axis)
    if not axis:
        raise Declined("the axis must not be the batch's")
    update = shaped(update, *cache.shape[:axis], None, *cache.shape[axis + 1 :])
    starts = full((1,), 0, "int64") if starts is None else shaped(starts, cache.shape[0])
    return cache, update, starts.reshape((*starts.shape, *[1] * axis)), axis


@adapter("TensorScatter", dtypes=("cache",))
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Optional[Tensor] = None,
    *,
    axis: int = -2,
    mode: CacheMode = "linear",
) -> Tensor:
    cache, update, starts, axis = _as_sequences(cache, update, starts, axis)
    joined, grid = concat([cache, update], axis), cache.shape[: axis + 1]
    own = counting_along(axis, grid)
    offsets = (own - starts) % grid[axis] if mode == "circular" else own - starts
    sources = where((offsets < 0) | (offsets >= update.shape[axis]), own, offsets + grid[axis])
    return taken(
        as_rows(joined, axis + 1), of_elements(joined.shape[: axis + 1], sources.broadcast_to(grid), axis)
    )


def _declare_for_caches(write: Write, *needs: str) -> None:
    @adapter("TensorScatter", dtypes=("cache",), needs=needs)
    def at_positions(
        cache: Tensor,
        update: Tensor,
        starts: Optional[Tensor] = None,
        *,
        axis: int = -2,
        mode: CacheMode = "linear",
    ) -> Tensor:
        cache, update, starts, axis = _as_sequences(cache, update, starts, axis)
        grid = update.shape[: axis + 1]
        places = starts + counting_along(axis, grid)
        places = places % cache.shape[axis] if mode == "circular" else places
        positions = of_elements(cache.shape[: axis + 1], places.broadcast_to(grid), axis)
        return _written(write, cache, axis + 1, positions, update, "none")


_declare_for_caches(_by_scatter_nd, "ScatterND")
_declare_for_caches(_by_scatter_elements, "ScatterElements")


@type_rule("ScatterND", dtypes=("data",))
@type_rule("ScatterElements", dtypes=("data",))
@type_rule("TensorScatter", dtypes=("data",))
def scatter_type(data: Tensor, *others: Optional[Tensor], **attrs: Any) -> Tensor:
    return data.source
