"""Runs an op's graphs over a whole dtype, and finds the worst error.

mpmath is too slow for every point of every input. So the op's float64 graph ranks the points, and mpmath
judges the worst of them, along with an even spread that would show a fault which both graphs share.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, Optional

import ml_dtypes
import numpy as np

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.expansion.targets import resolve

from . import reference
from .reference import numpy_dtype

SMALL_TARGET = Path(__file__).resolve().parents[2] / "tests" / "data" / "small-target.json"
DTYPES, TARGETS = ("float32", "float16", "bfloat16"), ("akg", "small")
# (dtype, target): the bound in ULP.
BOUNDS = {
    **{("float32", "akg"): 4, ("float16", "akg"): 2, ("bfloat16", "akg"): 2},
    **{("float32", "small"): 16, ("float16", "small"): 2, ("bfloat16", "small"): 2},
}


class Effort(NamedTuple):
    # float32 points in each binade, and in each from 2^-6 to 2^7, where functions bend.
    per_binade: int
    per_middle_binade: int
    # Every nth value of a half-precision type.
    half_stride: int
    # How many points mpmath judges: the worst, and evenly spread.
    worst: int
    spread: int


class Worst(NamedTuple):
    error: float
    what: str
    at: float
    got: float

    def __str__(self) -> str:
        return f"{self.error:.2f} ULP in {self.what} = {self.at:.9g}, which is {self.got:.9g}"


@cache
def points(dtype, effort):
    """In order, with both zeros and both infinities."""
    if dtype == "float32":
        random = np.random.default_rng(0)
        counts = np.full(255, effort.per_binade)
        counts[127 - 6 : 127 + 7] = effort.per_middle_binade
        exponents = np.repeat(np.arange(255, dtype=np.uint32), counts) << 23
        drawn = exponents | random.integers(0, 2**23, exponents.size, np.uint32)
        edges = np.arange(256, dtype=np.uint32) << 23
        sizes = np.concatenate([drawn, edges, edges[1:] - 1, edges[:-1] + 1]).view(np.float32)
    else:
        infinity = np.array(np.inf, numpy_dtype(dtype)).view(np.uint16)
        sizes = np.append(np.arange(0, infinity, effort.half_stride), infinity).astype(np.uint16)
        sizes = sizes.view(numpy_dtype(dtype))
    sizes = np.unique(sizes.astype(np.float64))
    return np.concatenate([-sizes[::-1], sizes])


def _arrays(formula, values, dtype):
    def array(value):
        if not isinstance(value, tuple):
            return value.astype(numpy_dtype(dtype))
        return np.stack(value, -1).astype(dtype).view(np.result_type(dtype, np.complex64))[:, 0]

    return [array(value) for value in (formula.pack(*values) if formula.pack else values)]


def _run(formula, values, dtype, target, seeded: Optional[int] = None, results=0):
    """The op's real results or, where result `seeded` of `results` has a gradient of 1, its gradients."""
    arrays = _arrays(formula, values, dtype)
    request = {
        "name": formula.op,
        "process": "cuda",
        "attr": [{name: value} for name, value in formula.attrs.items()],
        "input_desc": [{"shape": list(each.shape), "data_type": each.dtype.name} for each in arrays],
    }
    target = resolve(str(SMALL_TARGET) if target == "small" else target)
    graph = expansion_of({"expand_info": request}, Options(backward=seeded is not None, target=target)).graph
    if seeded is not None:
        arrays += [np.full_like(arrays[0], at == seeded) for at in range(results)]
    outputs = expanders.run(graph, arrays).outputs
    parts = [
        part for each in outputs for part in ((each.real, each.imag) if each.dtype.kind == "c" else [each])
    ]
    return [part.astype(np.float64) for part in parts]


def _held(value, name, formula, dtype):
    """The value in the dtype, and still within its range."""
    rounded = float(np.array(value).astype(numpy_dtype(dtype)))
    is_past = rounded > formula.ranges.get(name, (0, np.inf))[1]
    return rounded * (1 - float(ml_dtypes.finfo(numpy_dtype(dtype)).epsneg)) if is_past else rounded


def _suspects(got, wide, nudged, dtype, effort):
    conditioning = np.abs(nudged / wide - 1) * 2**30
    errors = reference.ulps(got, wide, dtype) / np.where(
        conditioning < np.inf, np.maximum(conditioning, 1), 1
    )
    spread = np.linspace(0, got.size - 1, min(effort.spread, got.size)).astype(int)
    return np.union1d(np.argsort(errors)[-effort.worst :], spread)


def _curves(formula, swept, dtype, targets, effort, backward) -> Iterator[tuple[str, Worst]]:
    names = list(formula.held)
    low, high = map(float, formula.ranges.get(names[swept], (-np.inf, np.inf)))
    x = points(dtype, effort)
    # A slope may be infinite at the end of a range.
    x = x[(x >= low) & (x <= high) & ~(backward & np.isfinite(x) & ((x == low) | (x == high)))]
    held = [
        0 if at == swept else _held(formula.held[name], name, formula, dtype) for at, name in enumerate(names)
    ]

    def run(x, *options):
        return _run(
            formula, [x if at == swept else np.full(x.size, each) for at, each in enumerate(held)], *options
        )

    results = len(run(x[:1], dtype, "akg")) if backward else 0
    for seeded in range(results) if backward else [None]:
        wide, nudged = (run(each, "float64", "akg", seeded, results) for each in (x, x * (1 - 2**-30)))
        for target in targets:
            for at, got in enumerate(run(x, dtype, target, seeded, results)):
                if backward:
                    functions = reference.functions(formula, held, swept, seeded, at)
                    what = f"the gradient of result {seeded} for {names[at]}"
                else:
                    functions, what = reference.functions(formula, held, swept, at), f"result {at}"
                worst = Worst(0, "", 0, 0)
                for i in _suspects(got, wide[at], nudged[at], dtype, effort):
                    error = reference.error(functions[0], x[i], got[i], dtype)
                    if error > worst.error and backward:
                        error = min(error, reference.error(functions[1], x[i], got[i], dtype))
                    worst = max(worst, Worst(error, f"{what} at {names[swept]}", x[i], got[i]))
                yield target, worst


def sweep(formula, dtype, targets, effort, backward) -> dict[str, Worst]:
    """The worst point on each target. It is empty where the op has no such graph."""
    if (backward and not formula.backward) or (formula.pack and dtype != "float32"):
        return {}
    found: dict[str, Worst] = {}
    with np.errstate(all="ignore"):
        for swept in range(len(formula.held)):
            for target, worst in _curves(formula, swept, dtype, targets, effort, backward):
                found[target] = max(worst, found.get(target, worst))
    return found
