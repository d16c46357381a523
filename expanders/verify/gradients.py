"""A backward graph against the derivative of the definition, taken by central differences in float64.

One difference along a direction tests every element of an input's gradient at once. Where that fails,
the direction is halved until it is one element, which is reported.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, rounded, widest
from expanders.support.errors import Declined
from expanders.verify import half_precision, tolerances
from expanders.verify.references import Reference
from expanders.verify.trials import kinds_of, place
from expanders.verify.verdicts import Measurement, Worst
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan

_TOLERANCE = 1e-3
# Relative to each element. Wider than float32's rounding, so that it sees a kink which that may cross.
_STEP = 2.0**-20
_ROUNDING = dtypes.epsilon("float32")
# Past these, a step in float32 may rightly have overflowed or underflowed.
_NEGLIGIBLE = tolerances.NEGLIGIBLE["float32"]
_HUGE = 1 / _NEGLIGIBLE


class Interface(NamedTuple):
    """Positions in the forward graph: the outputs that are fed a gradient, and the inputs that get one."""

    of: Sequence[int]
    wrt: Sequence[int]


class _Slope(NamedTuple):
    value: float
    # How far the slopes to either side differ. At a kink, any gradient between them is right.
    gap: float


def measure(reference: Reference, planned: Plan, interface: Interface, seed: int) -> list[Measurement]:
    found: list[Measurement] = []
    for kind in kinds_of(reference, backward=True):
        with np.errstate(all="ignore"):
            found += _Differences(reference, planned, interface, kind, seed).measure()
    measured = {each.label for each in found}
    for label in _labels(reference, interface):
        if label not in measured:
            raise Declined(f"{label}: the definition has no finite derivative on any of the inputs drawn")
    return found


def _labels(reference: Reference, interface: Interface) -> list[str]:
    return [f"gradient of {reference.input_label(at)}" for at in interface.wrt]


class _Differences:
    def __init__(
        self, reference: Reference, planned: Plan, interface: Interface, kind: str, seed: int
    ) -> None:
        self.reference, self.planned, self.interface, self.kind = reference, planned, interface, kind
        self.random = np.random.default_rng(seed)
        self.inputs = reference.draw(kind, seed)
        self.outputs = self._outputs(self.inputs)
        count = len(self.inputs)
        # An output that has no meaning, or that overflows, is fed no gradient.
        self.seeds = [
            rounded(self.random.standard_normal(shape) * (np.abs(y) < _HUGE), node.dtype)
            for y, node, shape in zip(
                self.outputs, planned.graph.inputs[count:], planned.input_shapes[count:]
            )
        ]
        self.gradients = self._widened_run([*self.inputs, *self.seeds])

    def _outputs(self, inputs: Sequence[Array]) -> list[Array]:
        outputs = self.reference.unrounded(inputs).outputs
        return [np.array(np.nan) if outputs[at] is None else outputs[at] * 1.0 for at in self.interface.of]

    def _widened_run(self, inputs: Sequence[Array]) -> list[Array]:
        """Half precision is too coarse to show a small error in a formula."""
        return list(map(widest, execute(self.planned, inputs, half_precision.WIDENED).outputs))

    def _weighted(self, outputs: Sequence[Array]) -> Array:
        return np.concatenate(
            [np.where(dy != 0, widest(dy) * y, 0) for dy, y in zip(self.seeds, outputs)], None
        )

    def measure(self) -> Iterator[Measurement]:
        narrow_step = half_precision.narrow_step(self.planned.graph, self.reference.rounds_early)
        declared = execute(self.planned, [*self.inputs, *self.seeds]).outputs if narrow_step else ()
        for index, label in enumerate(_labels(self.reference, self.interface)):
            worst, cause = self._formula(index), ""
            if worst is None:
                continue
            if worst.is_right and narrow_step:
                dtype, want = self.planned.graph.outputs[index].dtype, self.gradients[index]
                allowed = tolerances.relative_allowance(want, dtype, faithful=True)
                rounding = tolerances.worst(declared[index], want, dtype, allowed)
                worst, cause = (worst, "") if rounding.is_right else (rounding, narrow_step)
            yield Measurement(label, place(self.kind, worst), worst, cause)

    def _formula(self, index: int) -> Worst | None:
        """None where the definition has no derivative to compare with."""
        x, gradient = widest(self.inputs[self.interface.wrt[index]]), self.gradients[index]
        size = np.where(np.isfinite(x), np.abs(x), 0)
        # In proportion to each element, which keeps it within its domain.
        size = np.where(x == 0, size.mean() or 1, size) * self.random.uniform(0.5, 1, x.shape)
        broken = np.where(np.isfinite(gradient), 0, size)
        if broken.any() and self._is_smooth(index, _largest_alone(broken)):
            return self._element(index, _largest_alone(broken), np.inf)
        size = size - broken
        # Along the gradient, errors of scale add up. Across it, errors that would cancel there show.
        along, across = np.where(gradient < 0, -size, size), size * self.random.choice([-1, 1], x.shape)
        excesses = [self._excess(index, direction) for direction in (along, across)]
        if np.isnan(excesses).all():
            return None
        excess, direction = np.nanmax(excesses), (along, across)[np.nanargmax(excesses)]
        if excess <= 1:
            weights = np.abs(np.nan_to_num(gradient * direction))
            return self._element(index, _largest_alone(direction, weights if weights.any() else None), excess)
        while np.count_nonzero(direction) > 1:
            first = direction.copy()
            first.flat[np.flatnonzero(direction)[1::2]] = 0
            direction = max(first, direction - first, key=lambda half: self._excess(index, half))
        return self._element(index, direction, excess)

    def _slope(self, index: int, direction: Array, step: float = _STEP) -> _Slope:
        position, sides = self.interface.wrt[index], []
        for signed in (step, -step):
            inputs = list(self.inputs)
            inputs[position] = widest(inputs[position]) + signed * direction
            moved = [after - before for after, before in zip(self._outputs(inputs), self.outputs)]
            sides.append(self._weighted(moved) / signed)
        return _Slope(float((sides[0] + sides[1]).sum() / 2), float(np.abs(sides[0] - sides[1]).sum()))

    def _is_smooth(self, index: int, direction: Array) -> bool:
        """And has not overflowed: only there must a gradient be finite."""
        (value, gap), (wider, _) = (self._slope(index, direction, step) for step in (_STEP, 2 * _STEP))
        in_range = all((np.abs(y) < _HUGE).all() for y in self.outputs if y.ndim)
        converges = gap + abs(value - wider) <= _TOLERANCE * abs(value) + self._floor
        return bool(in_range and converges and abs(value) < _HUGE * np.abs(direction).max())

    @cached_property
    def _floor(self) -> float:
        """The outputs' own rounding errors, against which a smaller slope means nothing."""
        sizes = [np.abs(y) + self.reference.absolute_near_zero for y in self.outputs]
        size = float(np.linalg.norm(self._weighted(sizes)))
        return tolerances.CONDITIONING * _ROUNDING * size + self.reference.uncertainty / _STEP

    @cached_property
    def _perturbed_gradients(self) -> list[list[Array]]:
        """Gradients are linear in the seeds, so scaling these changes only how each step rounds."""
        runs = []
        for salt, scale in enumerate((1.1, 1.3, 1.7, 1.9)):
            inputs = [tolerances.keeping_ties(x, 4 * _ROUNDING, salt) for x in self.inputs]
            gradients = self._widened_run([*inputs, *(scale * widest(dy) for dy in self.seeds)])
            runs.append([gradient / scale for gradient in gradients])
        return runs

    def _excess(self, index: int, direction: Array) -> float:
        """The error along a direction, as a share of what is allowed."""
        want, gap = self._slope(index, direction)
        if not abs(want) + gap < _HUGE:
            return np.nan
        terms = np.where(direction != 0, self.gradients[index] * direction, 0)
        error = abs(terms.sum() - want)
        allowed = (
            max(_TOLERANCE, tolerances.FORCED[self.reference.forced]) * np.linalg.norm(terms)
            + gap
            + self._floor
        )
        allowed += _NEGLIGIBLE * (1 + np.abs(direction).sum())
        if error > allowed:
            # Where terms cancel, the gradient's rounding errors are not small beside it.
            others = [gradients[index] * direction for gradients in self._perturbed_gradients]
            allowed += tolerances.CONDITIONING * np.linalg.norm(tolerances.spread(terms, others))
        return float(error / allowed)

    def _element(self, index: int, direction: Array, excess: float) -> Worst:
        at = np.unravel_index(np.argmax(np.abs(direction)), direction.shape)
        want = self._slope(index, direction).value / (direction[at] or 1)
        return Worst(float(excess), tuple(map(int, at)), self.gradients[index][at].item(), want)


def _largest_alone(direction: Array, weights: Array | None = None) -> Array:
    alone, at = np.zeros(direction.shape), np.argmax(np.abs(direction) if weights is None else weights)
    alone.flat[at] = direction.flat[at]
    return alone
