"""How far a result may be off: by its dtype, and by how far rounding errors in its inputs would move it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, rounded, widest
from expanders.verify.verdicts import Worst

RELATIVE = {"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
# Results this small have underflowed, or an exponential on the way to them has overflowed.
NEGLIGIBLE = {"float64": 1e-290, "float32": 1e-30, "bfloat16": 1e-30, "float16": 2.0**-23}
# A graph that computes in float16 rounds at every step, not once.
FORCED = {None: 0.0, "float32": RELATIVE["float32"], "float16": 2e-2}
# How many rounding errors of its inputs a result may be off by, on top of the tolerance.
CONDITIONING = 16
# How many times the inputs are perturbed to measure that.
PERTURBATIONS = 8
_GOLDEN = 0x9E3779B97F4A7C15


def allowance(want: Array, dtype: str, relative: float = 0, absolute: bool = False) -> Array:
    """t |want| + t min(1, largest finite |want|), with t set by the dtype unless `relative` is looser."""
    dtype = dtypes.PART.get(dtype, dtype)
    if dtype not in RELATIVE:
        return np.zeros(want.shape)
    t = max(RELATIVE[dtype], relative)
    size = np.where(np.isfinite(want), np.abs(want), 0)
    floor = 1 if absolute else min(1, size.max(initial=0))
    return np.asarray(t * size + t * floor + NEGLIGIBLE[dtype])


def relative_allowance(want: Array, dtype: str, faithful: bool = False) -> Array:
    """So many units in the last place; `faithful` allows a half type only one."""
    size = np.where(np.isfinite(want), np.abs(want), 0)
    if dtype == "float64":
        return np.asarray(RELATIVE[dtype] * size + NEGLIGIBLE[dtype])
    unit = np.ldexp(dtypes.epsilon(dtype), np.frexp(size)[1] - 1) * (size > 0)
    units = 16 if dtype == "float32" else 1 if faithful else 2
    return np.asarray(np.maximum(units * unit, NEGLIGIBLE[dtype]))


def worst(got: Array, want: Array, dtype: str, allowed: Array) -> Worst:
    got = widest(got)
    if not got.size:
        return Worst(0, (), 0, 0)
    with np.errstate(all="ignore"):
        if dtype in dtypes.INEXACT:
            want = want * 1.0 if want.dtype.kind in "biu" else want
            error = np.abs(got - want)
            # A value that is, within what is allowed, too large for the dtype is rightly infinite.
            edge = widest(rounded(want + np.sign(want.real) * allowed, dtype))
            same = (got == want) | (np.isnan(got) & np.isnan(want)) | (np.isinf(got) & (got == edge))
        else:
            want = rounded(want, dtype)
            same = got == want
            error = np.maximum(np.abs(got.astype(float) - want.astype(float)), 1)
        same = same | np.isinf(allowed)
        error = np.where(same, 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))
        excess = np.where(same, 0, np.nan_to_num(error / allowed, nan=np.inf, posinf=np.inf))
    at = np.unravel_index(np.argmax(excess), excess.shape)
    return Worst(float(excess[at]), tuple(map(int, at)), got[at].item(), want[at].item())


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
