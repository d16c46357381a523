"""Reading and adding at positions that are data. A negative index counts from the end."""

from __future__ import annotations

from math import inf, nan, prod
from typing import Any

from expanders.ir import dtypes, shapes, slices
from expanders.ir.conversions import one_integer
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Node
from expanders.ir.primitive import Inferred, constant
from expanders.ir.shapes import Shape
from expanders.ir.signature import Signature, keyword
from expanders.ir.tensor import Tensor, matmul
from expanders.primitives.creation import Iota
from expanders.primitives.declaring import BuiltIn, moving, require, widest
from expanders.primitives.logic import IsFinite, Select
from expanders.primitives.slicing import StridedSlice
from expanders.support.errors import InvalidRequest

_INDICES = Signature("indices", dtype_group=None, dtypes=dtypes.INTEGERS)
_AXIS = keyword("axis", one_integer, 0)
_LARGE_TABLE = 2**14


def _gathered(x: Shape, indices: Shape, axis: int) -> Shape:
    require(shapes.UNKNOWN_RANK not in (x, indices), "Gather", x, indices=indices)
    return shapes.with_size(x, shapes.normalise_axis(axis, len(x)), indices)


def _in_range(np: Any, x: Any, indices: Any, *others: Any, axis: int) -> tuple[Any, ...]:
    size, wide = max(x.shape[axis], 1), indices.astype(np.int64)
    return x, np.where((wide >= -size) & (wide < size), wide, wide % size), *others


def _one_hot(indices: Tensor, size: int) -> Tensor:
    """Bool [size, indices.count()]: whether each index names each position."""
    picked = indices.reshape((indices.count(),)).astype("int64" if int(size) >= 2**31 else "int32")
    return Iota(size=size, dst_type=picked.dtype)[:, None] == Select(picked < 0, picked + size, picked)


def _around(x: Tensor, axis: int) -> tuple[int, int, int]:
    """How many elements lie before the axis, on it, and after it."""
    shape, axis = shapes.stored(x.shape), x.axis(axis)
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


Gather = moving(
    "Gather",
    (Signature("x"), _INDICES, _AXIS),
    meaning=(
        "The slices of x at `indices` along `axis`, which the shape of `indices` replaces in the result. An "
        "index may be from -n to n - 1 on an axis of n, and a negative one counts from the end. Any other is "
        "undefined."
    ),
    shape=_gathered,
    kernel=lambda np, x, indices, axis: np.take(x, indices.astype(np.int64), axis),
    gradient=lambda x, indices, y, dy, axis: (ScatterAdd(x.full_like(0), indices, dy, axis=axis), None),
)
Gather.example((5, 3), (7,), axis=0)
Gather.example((2, 4, 3), (2, 5), axis=1)
Gather.example((3, 6), (1,), axis=1)
Gather.domain = _in_range


@Gather.lowering(exact=True, last_resort=True)
def chosen_and_summed(x: Tensor, indices: Tensor, axis: int) -> Tensor | None:
    """Select and not a product, since 0 times an infinite row would spoil the others."""
    if x.dtype == "bool":
        return Gather(x.astype("int32"), indices, axis=axis).astype("bool")
    before, size, after = _around(x, axis)
    chosen = Select(_one_hot(indices, size)[..., None], x.reshape((before, size, 1, after)), 0)
    return chosen.sum(1).reshape(_gathered(x.shape, indices.shape, axis))


@Gather.lowering(exact=True, last_resort=0.5)
def picked_by_a_product(x: Tensor, indices: Tensor, axis: int) -> Tensor | None:
    """For a large table of rows, where the rule above would hold a copy of it for each index."""
    before, size, after = _around(x, axis)
    if x.dtype not in dtypes.REALS or not shapes.is_static(x.shape) or after < 4 or x.count() < _LARGE_TABLE:
        return None
    one_hot, rows = _one_hot(indices, size).astype(x.dtype), x.reshape((before, size, after)[before == 1 :])
    if x.dtype in dtypes.FLOATS:
        # What is not finite would reach every row, so it is picked by a code of its own.
        is_finite = IsFinite(rows)
        codes = Select(is_finite, 0, Select(rows < 0, 1, Select(rows > 0, constant(2, x.dtype), 3)))
        finite, code = (
            matmul(one_hot, each, transpose_a=True) for each in (Select(is_finite, rows, 0), codes)
        )
        picked = Select(
            code < 1, finite, Select(code < 2, -inf, Select(code < 3, constant(inf, x.dtype), nan))
        )
    else:
        picked = matmul(one_hot, rows, transpose_a=True)
    return picked.reshape(_gathered(x.shape, indices.shape, axis))


@StridedSlice.lowering(exact=True)
def from_gather(x: Tensor, begin: Shape, end: Shape, strides: Shape) -> Tensor:
    for axis, (size, start, stop, step) in enumerate(zip(x.shape, begin, end, strides)):
        if step != 1 or not shapes.same((slices.length(size, start, stop, step),), (size,)):
            taken = range(size)[start:stop:step]
            x = Gather(x, Iota(size=len(taken)) * step + taken.start, axis=axis)
    return x


def _scattered(x: Node, indices: Node, updates: Node, axis: int) -> Inferred:
    shape = _gathered(x.shape, indices.shape, axis)
    if not shapes.compatible(updates.shape, shape):
        raise InvalidRequest(
            f"updates must have shape {list(shape)}, got {list(updates.shape)}", (updates, "shape")
        )
    return x.shape, x.dtype, x.format


def _scatter_add(np: Any, x: Any, indices: Any, updates: Any, axis: int) -> Any:
    total, where = np.array(widest(x)), (*[slice(None)] * (axis % x.ndim), indices.astype(np.int64))
    np.add.at(total, where, widest(updates).reshape(total[where].shape))
    return total


ScatterAdd: BuiltIn = BuiltIn(
    "ScatterAdd",
    (Signature("x", dtypes=dtypes.NUMBERS), _INDICES, Signature("updates", dtypes=dtypes.NUMBERS), _AXIS),
    meaning=(
        "A copy of x, with each slice of `updates` added at its index along `axis`. `updates` has the shape "
        "that Gather would give. Indices are as for Gather, and those that repeat add up."
    ),
    infer=_scattered,
    kernel=_scatter_add,
    gradient=lambda x, indices, updates, y, dy, axis: (dy, None, Gather(dy, indices, axis=axis)),
)
ScatterAdd.example((5, 3), (7,), (7, 3), axis=0)
ScatterAdd.example((2, 4, 3), (2, 5), (2, 2, 5, 3), axis=1)
ScatterAdd.domain = _in_range


@ScatterAdd.lowering(last_resort=True)
def from_a_one_hot_product(x: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    (before, size, after), picks = _around(x, axis), indices.count()
    one_hot = _one_hot(indices, size).astype(x.dtype)
    rows = updates.reshape((before, picks, after)).transpose((1, 0, 2)).reshape((picks, before * after))
    if x.dtype in dtypes.FLOATS:
        # In the product, 0 times one infinite update would reach every row. So those are counted instead,
        # a NaN as an infinity of each sign.
        is_finite = IsFinite(rows)
        total = matmul(one_hot, Select(is_finite, rows, 0))
        for infinity, is_opposite in ((inf, rows < 0), (-inf, rows > 0)):
            count = matmul(one_hot, Select(is_finite | is_opposite, 0, rows.full_like(1)))
            total = Select(count > 0, total + infinity, total)
    else:
        total = matmul(one_hot, rows)
    total = total.reshape((size, before, after)).transpose((1, 0, 2)).reshape(x.shape)
    return total if x.value == 0 else x + total


def _one_hot_type(indices: Node, on: Node, off: Node, depth: int, axis: int) -> Inferred:
    if depth < 1 or not shapes.is_scalar(on.shape + off.shape):
        raise InvalidRequest("OneHot needs a positive depth, and scalars for on and off")
    axis = shapes.normalise_axis(axis, len(indices.shape) + 1)
    return (*indices.shape[:axis], depth, *indices.shape[axis:]), on.dtype, DEFAULT


def _is_hot(indices: Tensor, depth: int, axis: int) -> Tensor:
    axis = shapes.normalise_axis(axis, indices.rank + 1)
    wide = indices if indices.dtype in ("int32", "int64") else indices.astype("int64")
    classes = Iota(size=depth, dst_type=wide.dtype).reshape((depth, *[1] * (indices.rank - axis)))
    return wide.reshape((*indices.shape[:axis], 1, *indices.shape[axis:])) == classes


def _one_hot_gradient(*tensors: Tensor, depth: int, axis: int) -> tuple[None, Tensor, Tensor]:
    is_hot, dy = _is_hot(tensors[0], depth, axis), tensors[-1]
    return None, Select(is_hot, dy, 0), Select(is_hot, 0, dy)


OneHot = BuiltIn(
    "OneHot",
    (
        _INDICES,
        Signature("on"),
        Signature("off"),
        keyword("depth", one_integer),
        keyword("axis", one_integer, -1),
    ),
    meaning=(
        "`on` where a position along a new `axis` of size `depth` equals the index, and `off` elsewhere. An "
        "index outside 0 to `depth` - 1 gives `off` throughout."
    ),
    infer=_one_hot_type,
    kernel=lambda np, indices, on, off, depth, axis: np.where(
        np.moveaxis(indices[..., None] == np.arange(depth), -1, axis), on.reshape(()), off.reshape(())
    ),
    gradient=_one_hot_gradient,
    rounds=False,
)
OneHot.example((6,), (1,), (1,), depth=4, axis=-1)
OneHot.example((2, 3), (1,), (1,), depth=5, axis=1)
OneHot.lowering(
    lambda indices, on, off, depth, axis: Select(
        _is_hot(indices, depth, axis), on.reshape(()), off.reshape(())
    ),
    exact=True,
)
