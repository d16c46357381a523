"""Reshaping, repeating and reordering."""

from __future__ import annotations

from math import prod

from expanders.ir import dtypes, shapes, sizes
from expanders.ir.conversions import integers
from expanders.ir.primitive import constant
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK, Shape
from expanders.ir.signature import Signature, keyword
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import BuiltIn, moving, require
from expanders.support.errors import Declined

_X = Signature("x")


def _reshaped(x: Shape, shape: Shape) -> Shape:
    """One bare -1, or the one unknown size where all of x's are known, takes what the others leave."""
    free = [at for at, size in enumerate(shape) if type(size) is int and size < 0]
    require(all(shape[at] == UNKNOWN for at in free), "Reshape", x, shape=shape)
    if not free and shapes.is_static(x) and shape.count(UNKNOWN) == 1:
        free = [shape.index(UNKNOWN)]
        sizes.agree(prod(shape), prod(x))
    if x == UNKNOWN_RANK or free[1:]:
        require(not shapes.is_static(x), "Reshape", x, shape=shape)
        return shapes.named(shape)
    total, stated = prod(x), prod([size for at, size in enumerate(shape) if at not in free])
    if free and not sizes.same(stated, 0):
        shape = shapes.with_size(shape, free[0], [total // stated])
        stated = stated * (total // stated)
    require(sizes.agree(stated, total), "Reshape", x, shape=shape)
    return shape


Reshape = moving(
    "Reshape",
    (_X, keyword("shape", integers)),
    meaning=(
        "The same elements, in row-major order, in `shape`. One size may be -1, and is then what the others "
        "leave. A 0 is a size. x may be a constant."
    ),
    shape=_reshaped,
    kernel=lambda np, x, shape: np.reshape(x, shape),
    gradient=lambda x, y, dy, shape: dy.reshape(x.shape),
)
Reshape.example((2, 3, 4), shape=(4, 6))
Reshape.example((6,), shape=(1, 2, 3))
Reshape.example((1, 1), shape=(1,))


@Reshape.simplification
def needless_reshape(x: Tensor, shape: Shape) -> Tensor | None:
    # With one size unknown, the others settle it.
    if x.shape == shape and (shape.count(UNKNOWN) <= 1 or shapes.same(x.shape, shape)):
        return x
    return Reshape(x.operands[0], shape=shape) if x.primitive is Reshape else None


def _broadcast(x: Shape, shape: Shape) -> Shape:
    if shape == UNKNOWN_RANK:
        raise Declined("a BroadcastTo needs the rank, which is unknown ([-2])")
    joint = shapes.broadcast(x if shape else shapes.without_units(x), shape)
    fits = joint is not None and shapes.compatible(joint, shape) and x != UNKNOWN_RANK
    require(
        fits and all(size >= UNKNOWN for size in shape if type(size) is int), "BroadcastTo", x, shape=shape
    )
    return shapes.named(shape)


BroadcastTo: BuiltIn = moving(
    "BroadcastTo",
    (_X, keyword("shape", integers)),
    meaning=(
        "x repeated to `shape`. The two are aligned at the last axis, and each size of x is 1 or the "
        "result's. x may have fewer axes, or be a constant."
    ),
    shape=_broadcast,
    keeps_format=True,
    kernel=lambda np, x, shape: np.broadcast_to(x, shape or (1,)),
    gradient=lambda x, y, dy, shape: dy,
)
BroadcastTo.example((3, 1), shape=(3, 4))
BroadcastTo.example((1, 3, 1), shape=(2, 3, 4))
BroadcastTo.example((4,), shape=(2, 4, 4))
BroadcastTo.example((1,), shape=(5,))


@BroadcastTo.simplification
def needless_broadcast(x: Tensor, shape: Shape) -> Tensor | None:
    if shapes.same(x.shape, shape):
        return x
    if not shapes.is_static(shape) and shapes.needs_no_broadcast(x.shape, shape):
        _broadcast(x.shape, shape)
        return x
    if x.primitive is BroadcastTo:
        _broadcast(x.shape, shape)
        return x.operands[0].broadcast_to(shape)
    if x.value is None:
        return None
    spread = BroadcastTo.emit((x,), BroadcastTo.bind({**BroadcastTo.attrs, "shape": shape}))
    spread.value = x.value
    return spread


@BroadcastTo.lowering(exact=True)
def from_tile(x: Tensor, shape: Shape) -> Tensor:
    aligned = shapes.at_rank(x.shape, len(shape) or 1)
    multiples = [
        1 if sizes.is_stretched(old, size) is False else size // sizes.maximum(old, 1)
        for old, size in zip(aligned, shapes.stored(shape))
    ]
    return Tile(x.reshape(aligned), multiples=multiples).reshape(shape)


@BroadcastTo.lowering(exact=True)
def times_ones(x: Tensor, shape: Shape) -> Tensor | None:
    """Padding makes the ones."""
    if x.dtype == "bool":
        return x.astype("int32").broadcast_to(shape).astype("bool")
    if x.dtype in dtypes.COMPLEXES or not shapes.is_static(shape):
        return None
    aligned = shapes.at_rank(x.shape, len(shape) or 1)
    tail = [size - 1 if old == 1 else 0 for old, size in zip(aligned, shapes.stored(shape))]
    ones = constant(1, x.dtype).reshape((1,) * len(tail)).pad((0,) * len(tail), tail, 1)
    return (x * ones).reshape(shape)


def _repeats(x: Shape, multiples: Shape) -> list[tuple[int, int]]:
    """How many times each axis is repeated, and its size."""
    return list(zip(shapes.at_rank(multiples, len(x)), shapes.at_rank(x, len(multiples))))


def _tiled(x: Shape, multiples: Shape) -> Shape:
    require(not any(sizes.surely_less(times, 1) for times in multiples), "Tile", x, multiples=multiples)
    return x if x == UNKNOWN_RANK else tuple([times * size for times, size in _repeats(x, multiples)])


def _tile_gradient(x: Tensor, y: Tensor, dy: Tensor, multiples: Shape) -> Tensor:
    pairs = _repeats(x.shape, multiples)
    copies = dy.reshape([size for pair in pairs for size in pair])
    return copies.sum(range(0, 2 * len(pairs), 2), keep_dims=False).reshape(x.shape)


Tile = moving(
    "Tile",
    (_X, keyword("multiples", integers)),
    meaning=(
        "x, as a whole, repeated `multiples[i]` times along each axis i: [a, b] twice is [a, b, a, b]. If "
        "`multiples` and the shape differ in length, the shorter gets ones in front."
    ),
    shape=_tiled,
    keeps_format=True,
    kernel=lambda np, x, multiples: np.tile(x, multiples),
    gradient=_tile_gradient,
)
Tile.example((2, 3), multiples=(2, 3))
Tile.example((1, 3, 1), multiples=(2, 1, 4))


@Tile.lowering(exact=True)
def from_broadcast(x: Tensor, multiples: Shape) -> Tensor:
    pairs = [
        (size,) if times == 1 else (times, size) for times, size in _repeats(x.shape[: x.rank], multiples)
    ]
    spaced = x.reshape([size for pair in pairs for size in shapes.at_rank(pair[-1:], len(pair))])
    return spaced.broadcast_to([size for pair in pairs for size in pair]).reshape(_tiled(x.shape, multiples))


def _transposed(x: Shape, perm: Shape) -> Shape:
    require(len(perm) == len(x) == len(shapes.normalise_axes(perm, len(x))), "Transpose", x, perm=perm)
    return tuple([x[axis] for axis in perm])


def _transpose_gradient(x: Tensor, y: Tensor, dy: Tensor, perm: Shape) -> Tensor:
    return dy.transpose(sorted(range(len(perm)), key=lambda at: perm[at] % len(perm)))


Transpose = moving(
    "Transpose",
    (_X, keyword("perm", integers)),
    meaning="Axis i of the result is axis `perm[i]` of x.",
    shape=_transposed,
    kernel=lambda np, x, perm: np.transpose(x, perm),
    gradient=_transpose_gradient,
)
Transpose.example((3, 4), perm=(1, 0))
Transpose.example((3, 3, 3), perm=(1, 2, 0))
Transpose.example((2, 3, 4, 5), perm=(0, 3, 1, 2))


@Transpose.simplification
def moves_only_unit_axes(x: Tensor, perm: Shape) -> Tensor | None:
    shape = _transposed(x.shape, perm)
    if min(perm, default=0) < 0:
        return x.transpose([axis % len(perm) for axis in perm])
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if moved == sorted(moved) and (shapes.same(shape, x.shape) or shape.count(UNKNOWN) <= 1):
        return x.reshape(shape)
    return None
