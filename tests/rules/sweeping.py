"""Operands from all over a dtype's range, and how far a graph's results are from a primitive's true ones."""

import itertools
from functools import cache

import ml_dtypes
import mpmath as mp
import numpy as np

import expanders
from expanders import primitives as p
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.ir.arrays import rounded, widest
from expanders.verify import rules
from expanders.wire.loading import load

from ..support import DATA, Applying, numpy_dtype, request

SMALL = targets.resolve(DATA / "small-target.json")
CHIPS = {path.stem: targets.resolve(path) for path in sorted(DATA.glob("chips/*.json"))}
EVERYTHING = targets.resolve({"primitives": sorted(set(p.__all__) - {"Fill"})})
DIVISIONS = (p.Div, p.FloorDiv, p.Mod, p.FloorMod)

# The reference for float64 is mpmath's function of the primitive's name, or one of these, or else the kernel.
_MPMATH = {
    "Rsqrt": lambda x: 1 / mp.sqrt(x),
    "Exp2": lambda x: 2**x,
    "Log2": lambda x: mp.log(x, 2),
    "Pow": mp.power,
    "FloorDiv": lambda x, y: mp.floor(x / y),
}
# The floats that are nearest to a multiple of pi / 2.
NEAR_RIGHT_ANGLES = {"float32": [16367173 * 2.0**72], "float64": [6381956970095103 * 2.0**797]}


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in dtypes.INTEGERS:
        lowest, highest = dtypes.FINITE_RANGE[dtype]
        small = [each for each in range(-7, 8) if each >= lowest]
        return np.array([lowest, lowest + 1, *small, highest - 1, highest], dtype)
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    tiny, largest = float(info.tiny), float(info.max)
    sizes = [
        0,
        float(info.smallest_subnormal),
        tiny / 3,
        tiny,
        0.1,
        0.5,
        1,
        2,
        2.5,
        3,
        largest / 3,
        largest,
        np.inf,
    ]
    return rounded([np.nan, *sizes, *np.negative(sizes), *NEAR_RIGHT_ANGLES.get(dtype, ())], dtype)


def random_values(dtype, count, random):
    if dtype == "bool":
        return random.random(count) < 0.5
    any_bits = np.frombuffer(random.bytes(count * numpy_dtype(dtype).itemsize), numpy_dtype(dtype))
    if dtype in dtypes.INTEGERS:
        return np.concatenate([any_bits, random.integers(-40, 40, count).astype(dtype)])
    bits = dtypes.SIGNIFICAND_BITS[dtype]
    families = [
        random.uniform(-1.5, 1.5, count),
        random.normal(0, 10, count),
        random.integers(-50, 50, count),
        random.choice([-1, 1], count) * 2 ** random.uniform(-bits, bits, count),
        random.integers(0, 1000, count) * np.pi / 2,
    ]
    return np.concatenate([any_bits, *[rounded(each, dtype) for each in families]])


@cache
def operands(dtype, arity):
    """Every combination of the special values, then random ones. mpmath is slow, so float64 gets fewer."""
    if dtype in dtypes.COMPLEXES:
        parts = operands(dtypes.PART[dtype], arity)
        return [np.stack([part, part[::-1]], -1).view(dtype).ravel() for part in parts]
    random = np.random.default_rng(0)
    special = zip(*itertools.product(special_values(dtype), repeat=arity))
    count = 200 if dtype == "float64" else 2000
    return [
        np.concatenate([np.array(each), random.permutation(random_values(dtype, count, random))])
        for each in special
    ]


def results(function, arrays, target, backward=False, seeds=()):
    """What the reply for a function of tensors gives, having kept the reply rules."""
    tensors = " ".join(f"{dtypes.ABBREVIATION[x.dtype.name]}[{x.size}]" for x in arrays)
    options = Options(target=target, backward=backward)
    graph = expansion_of(request(f"Applying {tensors}"), options, cell=Applying(function)).graph.dump()
    assert list(rules.violations(graph, load(graph), False, target)) == []
    return expanders.run(graph, [*arrays, *seeds]).outputs


def ulps(got, want):
    """NaN and infinities must match. Results near underflow are right, and so is rounding up to infinity."""
    info = ml_dtypes.finfo(got.dtype)
    with np.errstate(all="ignore"):
        nearest, got = widest(rounded(want, got.dtype.name)), widest(got)
        is_same = (got == nearest) | (np.isnan(got) & np.isnan(nearest))
        finite = np.where(np.isfinite(nearest), np.clip(got, float(info.min), float(info.max)), got)
        unit = np.ldexp(float(info.eps), np.frexp(nearest)[1] - 1)
        unit = np.where(abs(nearest) < float(info.tiny), float(info.tiny), unit)
        error = np.array(abs(finite - want), float) / unit
    return np.where(is_same, 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def true_values(primitive, arrays):
    want = primitive.compute(*map(widest, arrays))
    exact = _MPMATH.get(primitive.name) or getattr(mp, primitive.name.lower(), None)
    if arrays[0].dtype != np.float64 or not (primitive.rounds and exact):
        return want
    refined = want.astype(object)
    for at in np.flatnonzero(np.isfinite([want, *arrays]).all(0) & np.all([want, *arrays], 0)):
        refined[at] = mp.re(exact(*[mp.mpf(x[at]) for x in arrays]))
    return refined


def assert_right(primitive, arrays, got, bound):
    with np.errstate(all="ignore"), mp.workprec(100):
        is_defined = _is_defined(primitive, arrays)
        arrays, got = [x[is_defined] for x in arrays], got[is_defined]
        want = true_values(primitive, arrays)
        if got.dtype.name not in dtypes.FLOATS:
            np.testing.assert_array_equal(got, rounded(want, got.dtype.name))
            return
        errors = ulps(got, want)
        if primitive.condition:
            errors /= np.clip(np.nan_to_num(primitive.condition(np, *map(widest, arrays))), 1, 1e4)
    at = errors.argmax()
    assert errors[at] <= bound, (
        f"{errors[at]:.3g} ULP at {[x[at] for x in arrays]}: {got[at]}, not {want[at]}"
    )


def _is_defined(primitive, arrays):
    """A rule must give a float's NaN and infinities everywhere, so the domain counts only for integers."""
    x = arrays[0]
    if x.dtype.kind in "iu" and primitive.domain:
        return np.all([a == b for a, b in zip(arrays, primitive.domain(np, *arrays))], 0)
    # Without a division, -0 cannot be told from 0.
    return (x != 0) | ~np.signbit(x) if primitive in (p.Rsqrt, p.Reciprocal) else np.ones(x.size, bool)
