"""An elementwise op of one input, over the whole range of its dtype and to a relative bound."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, numpy_dtype, widest
from expanders.support.errors import ExpanderError
from expanders.verify import perturbation, samples, tolerances
from expanders.verify.measurement import Measurement
from expanders.verify.references import Oracle
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan, on_vectors

# Of a graph that only runs at its own shape.
_MOST_RUNS = 64


def applies(oracle: Oracle, planned: Plan) -> bool:
    """Whether each result, by the definition, depends on the one input's element at its place alone."""
    inputs = oracle.graph.inputs
    if len(inputs) != 1 or inputs[0].dtype not in dtypes.INEXACT or oracle.forced == "float16":
        return False
    if any(shape != planned.input_shapes[0] for shape in planned.output_shapes):
        return False
    x, *spare = oracle.draw("ordinary", 0)
    whole = oracle.unrounded([x, *spare])
    if whole.writes or any(output is None for output in whole.outputs):
        return False
    try:
        # Other values join x's, since x may have too few to show that the op mixes them.
        vector = np.concatenate([widest(x).ravel()[:3], oracle.into_domain(np.array([0.5, -2, 1.25]))])
        together = oracle.elementwise(vector).outputs
        alone = [oracle.elementwise(each).outputs for each in vector[:, None]]
    except ExpanderError:
        return False
    return all(
        _agree(joint, np.concatenate(parts, None)) and _agree(joint[: min(x.size, 3)], output.ravel()[:3])
        for output, joint, parts in zip(whole.outputs, together, zip(*alone))
    )


def _agree(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-12, atol=0, equal_nan=True)


def measure(oracle: Oracle, planned: Plan, seed: int, narrow_step: str) -> Iterator[Measurement]:
    """`narrow_step` describes a step that was left in half precision, if there is one."""
    dtype = planned.graph.inputs[0].dtype
    real = dtypes.PART.get(dtype, dtype)
    working = oracle.forced or ("float64" if real == "float64" else "float32")
    points = _points(_narrower(real, working), dtype != real, seed)
    spare = oracle.draw("ordinary", 0)[1:] if planned.graph.inputs[1:] else []
    x, outputs = _run(planned, samples.within(oracle.into_domain(points), dtype), spare)
    x = widest(x)
    # Near overflow, even 2 x is infinite.
    is_moderate = np.abs(x) < 1 / tolerances.NEGLIGIBLE[working]
    wanted = oracle.elementwise(x).outputs
    for position, (node, got, want) in enumerate(zip(planned.graph.outputs, outputs, wanted)):
        precision = (
            _narrower(dtypes.PART.get(node.dtype, node.dtype), working)
            if node.dtype in dtypes.INEXACT
            else ""
        )
        # Elsewhere the definition has itself overflowed, or met infinity times 0 where there is a limit.
        defined = np.where(np.isfinite(x), np.isfinite(want), np.isnan(x) == np.isnan(want))
        in_range, beyond = defined & is_moderate, defined & ~is_moderate
        for chosen in (each for each in (in_range, beyond) if each.any()):
            at, allowed = x[chosen], np.zeros(chosen.sum())
            if precision:
                allowed = tolerances.relative_allowance(want[chosen], precision, faithful=bool(narrow_step))
                allowed += oracle.uncertainty + oracle.absolute_near_zero * tolerances.RELATIVE[precision]
                allowed += perturbation.CONDITIONING * _sensitivity(
                    oracle, at, want[chosen], position, working
                )
            worst = tolerances.worst(got[chosen], want[chosen], node.dtype, allowed)
            label, place = oracle.output_label(position), f"at input {at[worst.position]:.9g}"
            if chosen is in_range:
                cause = "" if worst.is_right else narrow_step
                yield Measurement(label, f"over the range of {dtype}, {place}", worst, cause)
            elif not worst.is_right:
                yield Measurement(label, place, worst, only_warns=True)


def _narrower(*floats: str) -> str:
    return min(floats, key=dtypes.SIGNIFICAND_BITS.__getitem__)


def _sensitivity(oracle: Oracle, x: Array, want: Array, position: int, working: str) -> Array:
    """How far the result moves when the input is off by a rounding error, or underflows."""
    with np.errstate(all="ignore"):
        step = dtypes.epsilon(working) * np.abs(x) + float(np.finfo(working).smallest_normal)
        sides = [x + step, x - step]
    return perturbation.spread(want, (oracle.elementwise(side).outputs[position] for side in sides))


def _points(dtype: str, is_complex: bool, seed: int) -> Array:
    random = np.random.default_rng(seed)
    if dtype in dtypes.HALVES:
        return _every_value(dtype)
    limits = np.finfo(dtype)
    exponents = np.resize(np.arange(limits.minexp - limits.nmant, limits.maxexp), 2100)
    magnitudes: list[Array] = [
        np.ldexp(random.uniform(1, 2, exponents.size), exponents),
        # Where functions bend, and where exponentials saturate.
        np.exp2(random.uniform(-12, 4, 1000)),
        random.uniform(0, 128, 1000),
        np.array([0, float(limits.max), np.inf, np.nan]),
    ]
    points: Array = np.concatenate([sign * each for sign in (1, -1) for each in magnitudes])
    if is_complex:
        points = points[np.isfinite(points)]
        return np.asarray(points * np.exp(1j * random.uniform(0, np.pi, points.size)))
    return points


@cache
def _every_value(half: str) -> Array:
    with np.errstate(all="ignore"):
        return np.unique(widest(np.arange(2**16, dtype=np.uint16).view(numpy_dtype(half))))


def _run(planned: Plan, x: Array, spare: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The points that the graph was run on, and each output there."""
    if whole := on_vectors(planned, x.size):
        return x, list(execute(whole, [x, *spare]).outputs)
    shape = planned.input_shapes[0]
    runs = min(-(-x.size // prod(shape)), _MOST_RUNS)
    x = x[np.linspace(0, x.size - 1, runs * prod(shape)).astype(int)]
    outcomes = [execute(planned, [chunk, *spare]).outputs for chunk in x.reshape(runs, *shape)]
    return x, [np.concatenate(parts, None) for parts in zip(*outcomes)]
