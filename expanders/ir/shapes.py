"""Shape arithmetic with NumPy's broadcasting and unknown sizes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import Optional

from expanders.ir import sizes
from expanders.support.errors import InvalidRequest

# Each size is an int or a sizes.Size, which counts as an int wherever it can.
Shape = tuple[int, ...]

UNKNOWN = -1
UNKNOWN_RANK: Shape = (-2,)
MAX_RANK = 32
MAX_ELEMENTS = 2**53


class AnyRank(int):
    """The -2 of a shape of unknown rank. It knows which shapes it is the broadcast of."""

    sources: frozenset[object]

    def __new__(cls, sources: Optional[frozenset[object]] = None) -> AnyRank:
        rank = super().__new__(cls, -2)
        rank.sources = sources or frozenset([object()])
        return rank


def stored(shape: Shape) -> Shape:
    """The shape as the wire has it, where a scalar is [1]."""
    return shape or (1,)


def is_static(shape: Shape) -> bool:
    return UNKNOWN not in shape and -2 not in shape


def is_scalar(shape: Shape) -> bool:
    return all(size == 1 for size in shape)


def without_units(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def named(shape: Shape) -> Shape:
    """The shape with a name of its own for each bare -1, and for a bare unknown rank."""
    if is_static(shape):
        return shape
    if shape == UNKNOWN_RANK:
        return shape if isinstance(shape[0], AnyRank) else (AnyRank(),)
    return tuple([sizes.unknown() if sizes.same(size, UNKNOWN) else size for size in shape])


def on_wire(shape: Shape) -> Shape:
    """The shape in plain numbers, with -1 for a size that is not known."""
    return tuple([int(size) if sizes.is_known(size) else UNKNOWN for size in stored(shape)])


def same(a: Shape, b: Shape) -> bool:
    """Whether the two are surely one shape. `==` takes any unknown size for any other, as the wire does."""
    if a is b:
        return True
    if a != b:
        return False
    if a == UNKNOWN_RANK:
        return _sources(a) == _sources(b)
    return UNKNOWN not in a or all(map(sizes.same, a, b))


def compatible(a: Shape, b: Shape) -> bool:
    """Whether the two can be the same shape once their unknown sizes are known."""
    if (a == b and UNKNOWN not in a) or UNKNOWN_RANK in (a, b):
        return True
    a, b = stored(a), stored(b)
    return len(a) == len(b) and all(map(sizes.agree, a, b))


def unify(a: Shape, b: Shape) -> bool:
    """`compatible`, for shapes that an op demands to be one. From here on they are known to be."""
    if a is b or (a == b and is_static(a)):
        return True
    if a == b == UNKNOWN_RANK and isinstance(a[0], AnyRank) and isinstance(b[0], AnyRank):
        a[0].sources = b[0].sources = a[0].sources | b[0].sources
    if UNKNOWN_RANK in (a, b):
        return True
    a, b = stored(a), stored(b)
    return len(a) == len(b) and all(map(sizes.unify, a, b))


def broadcast(a: Shape, b: Shape) -> Optional[Shape]:
    """The shape that both broadcast to, or None."""
    if not b or (b == (1,) and a):
        return a
    if not a or a == (1,):
        return b
    if a == b and same(a, b):
        return a
    if a == UNKNOWN_RANK or b == UNKNOWN_RANK:
        return (AnyRank(_sources(a) | _sources(b)),)
    # Where b adds nothing, as with a row of parameters, the result is `a` itself, which callers look for.
    joint = a if len(a) >= len(b) else b[: -len(a)] + a
    for at, n in enumerate(b[-len(a) :], len(joint) - min(len(a), len(b))):
        m = joint[at]
        if n == 1 or m == n != UNKNOWN:
            continue
        size = n if m == 1 else sizes.broadcast(m, n)
        if size is None:
            return None
        if size is not m:
            joint = (*joint[:at], size, *joint[at + 1 :])
    return joint


def _sources(shape: Shape) -> frozenset[object]:
    if isinstance(shape[0], AnyRank):
        return shape[0].sources
    return frozenset(() if is_scalar(shape) else [object() if shape == UNKNOWN_RANK else shape])


def within_limits(shape: Shape, subject: object = None) -> Shape:
    if len(shape) > MAX_RANK:
        raise InvalidRequest(f"rank {len(shape)} is past the limit of {MAX_RANK}", subject)
    if abs(prod([size for size in shape if type(size) is int])) > MAX_ELEMENTS:
        raise InvalidRequest(f"shape {list(shape)} is past the limit of 2^53 elements", subject)
    return shape


class InvalidAxis(InvalidRequest):
    """Its subject is the axis as written, by which the attr that holds it is found."""


def normalise_axis(axis: int, rank: int) -> int:
    """The axis counted from the front. A scalar has the one axis that it has on the wire."""
    count = rank or 1
    if not -count <= axis < count:
        raise InvalidAxis(f"axis must be in [{-count}, {count - 1}] for rank {rank}, got {axis}", axis)
    return axis % count


def normalise_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    if len(axes) == 1:
        return (normalise_axis(axes[0], rank),)
    normal = sorted({normalise_axis(axis, rank) for axis in axes})
    if len(normal) != len(axes):
        raise InvalidAxis(f"axis must name each dimension once, got {list(axes)}", axes[-1])
    return tuple(normal)


def with_size(shape: Shape, axis: int, others: Iterable[int]) -> Shape:
    """The shape with one axis replaced by any number of others."""
    return (*shape[:axis], *others, *shape[axis + 1 :])


def at_rank(shape: Shape, rank: int) -> Shape:
    """The shape with size-1 axes in front, until it has at least this rank."""
    return (1,) * (rank - len(shape)) + shape


def needs_no_broadcast(shape: Shape, joint: Shape) -> bool:
    """Whether `shape`, which broadcasts to `joint`, is surely all of it already."""
    if UNKNOWN_RANK in (shape, joint):
        return same(shape, joint)
    shape, joint = stored(shape), stored(joint)
    return len(shape) == len(joint) and all(sizes.is_stretched(*pair) is False for pair in zip(shape, joint))
