"""Joining, splitting and one-hot encoding."""

import numpy as np

from expanders.ops.defining import Array, definition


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
