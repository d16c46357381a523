"""Small random changes to arrays, which show how far rounding can move a result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from expanders.ir.arrays import Array, widest

SAMPLES = 8
# How many rounding errors of its inputs a result may be off by, on top of the tolerance.
CONDITIONING = 16
_GOLDEN = 0x9E3779B97F4A7C15


def keeping_ties(array: Array, step: Any, salt: int) -> Array:
    """Each float off by up to `step` of itself. The change is a hash of the value, so a tie stays a tie."""
    array = widest(array)
    if array.dtype.kind == "c":
        return np.asarray(keeping_ties(array.real, step, salt) + 1j * keeping_ties(array.imag, step, salt))
    if array.dtype.kind != "f":
        return array
    bits = np.atleast_1d(array + 0.0).view(np.uint64) + np.uint64(salt + 1)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(_GOLDEN)
    with np.errstate(all="ignore"):
        return np.asarray(array * (1 + step * (bits / 2.0**63 - 1).reshape(array.shape)))


def breaking_ties(array: Array, step: float, random: np.random.Generator) -> Array:
    array = widest(array)
    if array.dtype.kind not in "fc":
        return array
    with np.errstate(all="ignore"):
        return np.asarray(array * (1 + random.uniform(-step, step, array.shape)))


def spread(centre: Array, others: Iterable[Array]) -> Array:
    """For each element, the furthest that the others are from the centre while they stay finite."""
    furthest = np.zeros(np.shape(centre))
    with np.errstate(all="ignore"):
        for other in others:
            moved = np.abs(other * 1.0 - centre)
            furthest = np.maximum(furthest, np.where(np.isfinite(moved), moved, 0))
    return furthest
