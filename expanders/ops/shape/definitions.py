"""Ops that move, repeat or fill elements."""

from typing import Any

import numpy as np

from expanders.ir.arrays import over
from expanders.ops.defining import Array, definition


@definition("Tile")
def tile(x: Array, multiples: Any) -> Array:
    return np.tile(x, multiples)


@definition("ExpandDims", "Unsqueeze")
def expand_dims(x: Array, axis: Any) -> Array:
    for each in np.atleast_1d(axis):
        x = np.expand_dims(x, each)
    return x


@definition("Squeeze")
def squeeze(x: Array, axis: Any = None) -> Array:
    return np.squeeze(x, over(axis))


@definition("Identity")
def identity(x: Array) -> Array:
    return x


@definition("OnesLike")
def ones_like(x: Array) -> Array:
    return np.ones_like(x)


@definition("ZerosLike", "ZerosLikeExt")
def zeros_like(x: Array) -> Array:
    return np.zeros_like(x)


@definition("FillV2")
def fill(value: Array, shape: Any) -> Array:
    return np.full(shape or (1,), value)


@definition("Slice")
def take_slice(x: Array, begin: Any, size: Any) -> Array:
    return x[tuple(slice(start, None if count == -1 else start + count) for start, count in zip(begin, size))]


def _valid_indices(x: Array, indices: Array, axis: int) -> Array:
    return x, np.abs(indices.astype(np.int64)) % np.atleast_1d(x).shape[axis]


@definition("Gather", domain=_valid_indices)
def gather(x: Array, indices: Array, axis: int = 0) -> Array:
    x = np.atleast_1d(x)
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


@definition("RepeatInterleaveInt")
def repeat_interleave(x: Array, repeats: int, dim: Any = None) -> Array:
    return np.repeat(x, repeats, dim)


@definition("StandardNormal")
def standard_normal(*sizes: Array) -> Array:
    """Noise has no value to compare."""
    return (None,)


@definition("Concat")
def concat(*xs: Array, axis: int = 0) -> Array:
    return np.concatenate([np.atleast_1d(x) for x in xs], axis)


@definition("Split")
def split(x: Array, axis: int = 0, output_num: int = 1) -> Array:
    return np.split(np.atleast_1d(x), output_num, axis)


def _near_the_classes(indices: Array, on: Array, off: Array, num_classes: int) -> Array:
    """Most name a class, and some lie just outside."""
    return np.fmod(indices.astype(np.int64), num_classes + 1), on, off


@definition("OneHotExt", domain=_near_the_classes)
def one_hot(indices: Array, on: Array, off: Array, num_classes: int, axis: int = -1) -> Array:
    return np.moveaxis(
        np.where(indices[..., None] == np.arange(num_classes), on.item(), off.item()), -1, axis
    )
