"""An elementwise function over the whole range of its dtype, held to a relative bound."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, numpy_dtype, widest
from expanders.support.errors import ExpanderError
from expanders.verify import samples, tolerances
from expanders.verify.references import Reference
from expanders.verify.trials import Trial
from expanders.verify.verdicts import Measurement, Worst
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan, on_vectors

# Of a graph that only runs at its own shape.
_MOST_RUNS = 64


class Sweep(Trial):
    """A trial on vectors. `faithful` allows a half type one unit in the last place, not two."""

    def __init__(self, reference: Reference, vectors: Sequence[Array], faithful: bool = False) -> None:
        self._vectors, self._faithful = list(map(widest, vectors)), faithful
        super().__init__(reference, "swept", vectors, reference.elementwise(*self._vectors))
        self._working = _working_dtype(reference)

    def tolerance(self, position: int) -> Array:
        return np.where(self._is_defined(position) & self._is_moderate(), self.relative(position), np.inf)

    def conditioning(self, position: int) -> Array:
        return np.zeros(())

    def warnings(self, got: Outcome) -> Iterator[Measurement]:
        """The mismatches at inputs that are not finite, or so large that even 2 x may overflow."""
        for position, (label, dtype, want) in enumerate(self.results):
            is_compared = self._is_defined(position) & ~self._is_moderate()
            allowed = np.where(is_compared, self.relative(position), np.inf)
            worst = tolerances.worst(got.outputs[position], want, dtype, allowed)
            if not worst.is_right:
                yield Measurement(label, self._at(worst), worst, only_warns=True)

    def place(self, worst: Worst) -> str:
        return f"over the range of {self.reference.graph.inputs[-1].dtype}, {self._at(worst)}"

    def _at(self, worst: Worst) -> str:
        return f"at input {', '.join(f'{x[worst.position].item():.9g}' for x in self._vectors)}"

    def _is_moderate(self) -> Array:
        return np.asarray((np.abs(self._vectors) < 1 / tolerances.NEGLIGIBLE[self._working]).all(0))

    def _is_defined(self, position: int) -> Array:
        """Elsewhere the definition has itself overflowed, or met infinity times 0 where there is a limit."""
        want, has_nan = self.results[position].want, np.isnan(self._vectors).any(0)
        return np.where(np.isfinite(self._vectors).all(0), np.isfinite(want), has_nan == np.isnan(want))

    def relative(self, position: int) -> Array:
        reference, (_, dtype, want) = self.reference, self.results[position]
        if dtype not in dtypes.INEXACT:
            return np.zeros(want.shape)
        precision = _narrower(dtypes.PART.get(dtype, dtype), self._working)
        allowed = tolerances.relative_allowance(want, precision, self._faithful) + reference.uncertainty
        allowed += reference.absolute_near_zero * tolerances.RELATIVE[precision]
        moved = (reference.elementwise(*each).outputs[position] for each in self._neighbours())
        with np.errstate(over="ignore"):
            return np.asarray(allowed + tolerances.CONDITIONING * tolerances.spread(want, moved))

    def _neighbours(self) -> Iterator[list[Array]]:
        """The inputs, with each in turn off by a rounding error or by an underflow."""
        smallest = float(np.finfo(self._working).smallest_normal)
        for at, x in enumerate(self._vectors):
            with np.errstate(all="ignore"):
                step = dtypes.epsilon(self._working) * np.abs(x) + smallest
                sides = [x + step, x - step] if x.dtype.kind in "fc" else []
            yield from ([*self._vectors[:at], side, *self._vectors[at + 1 :]] for side in sides)


def applies(reference: Reference, planned: Plan) -> bool:
    """Whether each result, by the definition, depends on the one input's element at its place alone."""
    inputs = reference.graph.inputs
    if len(inputs) != 1 or inputs[0].dtype not in dtypes.INEXACT or reference.forced == "float16":
        return False
    if any(shape != planned.input_shapes[0] for shape in planned.output_shapes):
        return False
    x, *spare = reference.draw("ordinary", 0)
    whole = reference.unrounded([x, *spare])
    if whole.writes or any(output is None for output in whole.outputs):
        return False
    try:
        # Other values join x's, since x may have too few to show that the op mixes them.
        vector = np.concatenate([widest(x).ravel()[:3], reference.into_domain(np.array([0.5, -2, 1.25]))])
        together = reference.elementwise(vector).outputs
        alone = [reference.elementwise(each).outputs for each in vector[:, None]]
    except ExpanderError:
        return False
    return all(
        _agree(joint, np.concatenate(parts, None)) and _agree(joint[: min(x.size, 3)], output.ravel()[:3])
        for output, joint, parts in zip(whole.outputs, together, zip(*alone))
    )


def _agree(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-12, atol=0, equal_nan=True)


def measure(reference: Reference, planned: Plan, seed: int, narrow_step: str) -> Iterator[Measurement]:
    """`narrow_step` describes a step that was left in half precision, if there is one."""
    dtype = planned.graph.inputs[0].dtype
    real = dtypes.PART.get(dtype, dtype)
    drawn = points(_narrower(real, _working_dtype(reference)), dtype != real, seed)
    spare = reference.draw("ordinary", 0)[1:] if planned.graph.inputs[1:] else []
    x, outputs = _run(planned, samples.within(reference.into_domain(drawn), dtype), spare)
    sweep, got = Sweep(reference, [x], faithful=bool(narrow_step)), Outcome(outputs, {})
    for each in sweep.measure(got):
        yield each if each.worst.is_right else each._replace(cause=narrow_step)
    yield from sweep.warnings(got)


def _working_dtype(reference: Reference) -> str:
    is_double = any(x.dtype in ("float64", "complex128") for x in reference.graph.inputs)
    return reference.forced or ("float64" if is_double else "float32")


def _narrower(*floats: str) -> str:
    return min(floats, key=dtypes.SIGNIFICAND_BITS.__getitem__)


def points(dtype: str, is_complex: bool, seed: int) -> Array:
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
    found: Array = np.concatenate([sign * each for sign in (1, -1) for each in magnitudes])
    if is_complex:
        found = found[np.isfinite(found)]
        return np.asarray(found * np.exp(1j * random.uniform(0, np.pi, found.size)))
    return found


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
