"""Many elements into one, along axes, and running sums. An empty `axis` means every axis."""

from __future__ import annotations

from math import prod
from typing import Any

from expanders.ir import dtypes, shapes
from expanders.ir.conversions import boolean, dtype_name, integers, one_integer
from expanders.ir.formats import DEFAULT
from expanders.ir.node import Node
from expanders.ir.primitive import Inferred
from expanders.ir.shapes import UNKNOWN_RANK, AnyRank, Shape
from expanders.ir.signature import Signature, keyword
from expanders.ir.tensor import Tensor
from expanders.primitives.arithmetic import Maximum, reversed_order
from expanders.primitives.creation import Iota
from expanders.primitives.declaring import BuiltIn, Function, widest
from expanders.primitives.logic import IsNan, Select
from expanders.primitives.slicing import along, pad_axis


class Reduction(BuiltIn):
    def __init__(self, name: str, *, gives: str | None = None, **declaration: Any) -> None:
        def infer(x: Node, axis: Shape, keep_dims: bool) -> Inferred:
            shape = reduced_shape(x.shape, axis, keep_dims)
            return shape, gives or x.dtype, x.format if keep_dims and shape != UNKNOWN_RANK else DEFAULT

        over = keyword("axis", integers, ()), keyword("keep_dims", boolean, False)
        super().__init__(name, (Signature("x", dtypes=dtypes.REALS), *over), infer=infer, **declaration)
        self.example((8, 3), axis=(1,), keep_dims=True)
        self.example((4, 3, 2), axis=(0,), keep_dims=False)
        self.example((2, 5, 2), axis=(0, 2), keep_dims=True)
        self.example((2, 3), axis=(0, 1), keep_dims=False)
        self.example((4, 1), axis=(1,), keep_dims=False)


def _axes(shape: Shape, axis: Shape) -> Shape:
    return shapes.normalise_axes(axis, len(shape)) or tuple(range(len(shape)))


def reduced_shape(shape: Shape, axis: Shape, keep_dims: bool) -> Shape:
    if shape == UNKNOWN_RANK:
        return (AnyRank(),) if keep_dims or axis else ()
    axes = _axes(shape, axis)
    if keep_dims:
        return tuple([1 if at in axes else size for at, size in enumerate(shape)])
    return tuple([size for at, size in enumerate(shape) if at not in axes])


def _kept(reduced: Tensor, x: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    """A reduction's result, or its gradient, with the reduced axes as size 1."""
    return reduced if keep_dims or not reduced.shape else reduced.reshape(reduced_shape(x.shape, axis, True))


def _numpy(name: str) -> Function:
    def kernel(np: Any, x: Any, axis: Any, keep_dims: bool) -> Any:
        axes = tuple(np.atleast_1d(axis)) or None
        return getattr(np, name)(widest(x), axis=axes, keepdims=keep_dims)

    return kernel


ReduceSum = Reduction(
    "ReduceSum",
    meaning=(
        "The sum over `axis`, in any order. Integers wrap around. An empty `axis` means every axis, and "
        "`keep_dims` keeps each reduced axis with size 1."
    ),
    kernel=_numpy("sum"),
    gradient=lambda x, y, dy, **over: _kept(dy, x, **over).broadcast_to(x.shape),
)
ReduceSum.example((2, 259), axis=(1,), keep_dims=True)


def _others_product(x: Tensor, y: Tensor, dy: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    """The product of the other elements, found without dividing by a zero."""
    is_zero = x == 0
    nonzero, zero = Select(is_zero, 1, x), is_zero.astype(x.dtype)
    another_is_zero = ReduceSum(zero, axis=axis, keep_dims=True) > zero
    others = Select(another_is_zero, 0, ReduceProd(nonzero, axis=axis, keep_dims=True) / nonzero)
    return others * _kept(dy, x, axis, keep_dims)


ReduceProd = Reduction(
    "ReduceProd",
    meaning=(
        "The product over `axis`, in any order. Integers wrap around. An empty `axis` means every axis, and "
        "`keep_dims` keeps each reduced axis with size 1."
    ),
    kernel=_numpy("prod"),
    gradient=_others_product,
)


@ReduceProd.lowering
def by_halves(x: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    shape = reduced_shape(x.shape, axis, keep_dims)
    for at in _axes(x.shape, axis) if x.rank else ():
        while (size := int(x.shape[at])) > 1:
            first, second = pad_axis(x, at, 0, size % 2, 1).split(2, at)
            x = first * second
    return x.reshape(shape)


def _shared_by_ties(x: Tensor, y: Tensor, dy: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    chosen = (x == _kept(y, x, axis, keep_dims)).astype(x.dtype)
    return chosen * (_kept(dy, x, axis, keep_dims) / ReduceSum(chosen, axis=axis, keep_dims=True))


ReduceMax = Reduction(
    "ReduceMax",
    meaning=(
        "The largest element over `axis`, which may be negative or -inf, and NaN if any is NaN. An empty "
        "`axis` means every axis, and `keep_dims` keeps each reduced axis with size 1."
    ),
    kernel=_numpy("max"),
    gradient=_shared_by_ties,
    rounds=False,
)
ReduceMax.example((2, 259), axis=(1,), keep_dims=True)
ReduceMax.lowering(lambda x, **over: reversed_order(ReduceMin(reversed_order(x), **over)), exact=True)


@ReduceMax.lowering(last_resort=True)
def largest_integer_by_halves(x: Tensor, axis: Shape, keep_dims: bool) -> Tensor | None:
    """For a back end whose reductions take integers through floats."""
    if x.dtype not in dtypes.INTEGERS:
        return None
    shape = reduced_shape(x.shape, axis, keep_dims)
    for at in _axes(x.shape, axis) if x.rank else ():
        while (size := int(x.shape[at])) > 1:
            x = Maximum(along(x, at, slice(size - size // 2)), along(x, at, slice(size // 2, None)))
    return x.reshape(shape)


ReduceMin: Reduction = Reduction(
    "ReduceMin",
    meaning=(
        "The smallest element over `axis`, which may be inf, and NaN if any is NaN. An empty `axis` means "
        "every axis, and `keep_dims` keeps each reduced axis with size 1."
    ),
    kernel=_numpy("min"),
    gradient=_shared_by_ties,
    rounds=False,
)
ReduceMin.example((2, 259), axis=(1,), keep_dims=True)
ReduceMin.lowering(lambda x, **over: reversed_order(ReduceMax(reversed_order(x), **over)), exact=True)


def _position(name: str) -> Function:
    def kernel(np: Any, x: Any, axis: Any, keep_dims: bool) -> Any:
        axes = sorted(each % x.ndim for each in np.atleast_1d(axis)) or list(range(x.ndim))
        kept = [size for at, size in enumerate(x.shape) if at not in axes]
        moved = np.moveaxis(widest(x), axes, range(-len(axes), 0)).reshape(*kept, -1)
        found = getattr(np, name)(moved, axis=-1).astype(np.int32)
        return np.expand_dims(found, tuple(axes)) if keep_dims else found

    return kernel


def _first_position(extreme: Reduction, x: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    """As in NumPy, a NaN is the extreme."""
    is_extreme = x == extreme(x, axis=axis, keep_dims=True)
    if x.dtype in dtypes.FLOATS:
        is_extreme = is_extreme | IsNan(x)
    axes = _axes(x.shape[: x.rank], axis)
    grid = [size if at in axes else 1 for at, size in enumerate(x.shape)]
    positions = Select(is_extreme, Iota(size=prod(grid)).reshape(grid), 2**31 - 1)
    return ReduceMin(positions, axis=axis, keep_dims=keep_dims)


Argmax = Reduction(
    "Argmax",
    meaning=(
        "The int32 position of the largest element over `axis`: the first at a tie, and the first NaN if "
        "there is one. Several axes count as one, in row-major order. An empty `axis` means every axis, and "
        "`keep_dims` keeps each reduced axis with size 1."
    ),
    gives="int32",
    kernel=_position("argmax"),
    gradient=None,
    rounds=False,
)
Argmax.lowering(lambda x, **over: Argmin(reversed_order(x), **over), exact=True)
Argmax.lowering(lambda x, **over: _first_position(ReduceMax, x, **over), exact=True)

Argmin: BuiltIn = Reduction(
    "Argmin",
    meaning=(
        "The int32 position of the smallest element over `axis`: the first at a tie, and the first NaN if "
        "there is one. Several axes count as one, in row-major order. An empty `axis` means every axis, and "
        "`keep_dims` keeps each reduced axis with size 1."
    ),
    gives="int32",
    kernel=_position("argmin"),
    gradient=None,
    rounds=False,
)
Argmin.lowering(lambda x, **over: Argmax(reversed_order(x), **over), exact=True)
Argmin.lowering(lambda x, **over: _first_position(ReduceMin, x, **over), exact=True)

ElemAny = BuiltIn(
    "ElemAny",
    (Signature("x"), keyword("dst_type", dtype_name)),
    meaning="One element of `dst_type`: 1 if any element of x is not 0, else 0. NaN is not 0.",
    infer=lambda x, dst_type: ((), dst_type, DEFAULT),
    kernel=lambda np, x, dst_type="": np.any(x),
    gradient=None,
    rounds=False,
)
ElemAny.example((2, 3))
ElemAny.example((1,))
ElemAny.lowering(
    lambda x, dst_type: (
        (x if x.dtype == "bool" else x != 0).astype("int32").max(None, False).astype(dst_type)
    ),
    exact=True,
)


def _accumulated(x: Node, axis: int) -> Inferred:
    if x.shape != UNKNOWN_RANK:
        shapes.normalise_axis(axis, len(x.shape))
    return x.shape, x.dtype, x.format


def _summed_backwards(x: Tensor, y: Tensor, dy: Tensor, axis: int) -> Tensor:
    at, backwards = x.axis(axis), slice(None, None, -1)
    return along(CumSum(along(dy, at, backwards), axis=at), at, backwards) if x.rank else dy


CumSum: BuiltIn = BuiltIn(
    "CumSum",
    (Signature("x", dtypes=dtypes.REALS), keyword("axis", one_integer, 0)),
    meaning=(
        "The running sum along `axis`: element i is the sum of elements 0 to i, in any order. A NaN or an "
        "infinity reaches only the sums that hold it. Integers wrap around."
    ),
    infer=_accumulated,
    kernel=lambda np, x, axis: np.cumsum(widest(x), axis),
    gradient=_summed_backwards,
)
CumSum.example((3, 9), axis=1)
CumSum.example((4, 3, 2), axis=0)


@CumSum.lowering
def by_doubling_shifts(x: Tensor, axis: int) -> Tensor:
    """Not a product with a triangle of ones, where 0 times a later infinity would spoil the earlier sums."""
    axis, shift = x.axis(axis), 1
    size = int(shapes.stored(x.shape)[axis])
    while shift < size:
        x = x + pad_axis(along(x, axis, slice(size - shift)), axis, shift, 0)
        shift *= 2
    return x


@CumSum.lowering(last_resort=True)
def under_a_triangle(x: Tensor, axis: int) -> Tensor:
    """For a size that is known only when the graph runs."""
    rows = x.swap_axes(axis, -1)
    places = Iota(size=rows.shape[-1])
    return Select(places[:, None] < places, 0, rows[..., None, :]).sum(-1, False).swap_axes(axis, -1)


@ReduceSum.lowering(last_resort=True)
def last_running_sum(x: Tensor, axis: Shape, keep_dims: bool) -> Tensor | None:
    """Only of integers: floats that are added one by one lose digits. The 0 in front is the sum of none."""
    if x.dtype not in dtypes.INTEGERS:
        return None
    shape = reduced_shape(x.shape, axis, keep_dims)
    for at in _axes(x.shape, axis) if x.rank else ():
        x = along(CumSum(pad_axis(x, at, 1, 0, 0), axis=at), at, slice(-1, None))
    return x.reshape(shape)
