"""When two arrays hold the same values, for a dtype."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, rounded, widest

RELATIVE = {"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
# Results this small have underflowed, or an exponential on the way to them has overflowed.
NEGLIGIBLE = {"float64": 1e-290, "float32": 1e-30, "bfloat16": 1e-30, "float16": 2.0**-23}


class Worst(NamedTuple):
    """The element that is furthest off, measured against what is allowed there."""

    excess: float
    position: tuple[int, ...]
    got: Any
    want: Any

    @property
    def is_right(self) -> bool:
        return self.excess <= 1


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
