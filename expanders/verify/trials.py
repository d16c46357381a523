"""A trial: one set of inputs, the results that a reference wants for them, and how far each may be off.

Every comparison of values is a trial, whatever gave the results: the interpreter, a runtime or a back end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, widest
from expanders.support.errors import InvalidGraph
from expanders.verify import tolerances
from expanders.verify.references import Reference
from expanders.verify.verdicts import Measurement, Worst


class Result(NamedTuple):
    label: str
    dtype: str
    # None where the result has no meaning.
    want: Array


def kinds_of(reference: Reference, backward: bool = False) -> list[str]:
    # In float16, small inputs or their products underflow, which is no fault of the formula.
    left_out = ("small", "tiny") if reference.forced == "float16" else ()
    return [
        kind for kind in (reference.gradient_kinds if backward else reference.kinds) if kind not in left_out
    ]


def place(kind: str, worst: Worst) -> str:
    return f"on {kind} inputs at {list(worst.position)}"


def _arrays(outcome: Outcome) -> list[Array]:
    return [*outcome.outputs, *(value for _, value in sorted(outcome.writes.items()))]


class Trial:
    def __init__(
        self, reference: Reference, kind: str, inputs: Sequence[Array], wanted: Outcome | None = None
    ) -> None:
        self.reference, self.kind, self.inputs = reference, kind, inputs
        self.wanted = outputs, writes = wanted or reference.evaluate(inputs)
        # The outputs, and then the inputs that are written.
        self.results = [
            Result(reference.output_label(at), reference.output_dtype(at), y) for at, y in enumerate(outputs)
        ] + [
            Result(f"written {reference.input_label(at)}", reference.graph.inputs[at].dtype, writes[at])
            for at in sorted(writes)
        ]

    def tolerance(self, position: int) -> Array:
        _, dtype, want = self.results[position]
        allowed = self.reference.tolerance(position, want, dtype)
        return np.where(self.reference.undefined(self.inputs, want), np.inf, allowed)

    def conditioning(self, position: int) -> Array:
        """Where terms cancel, no graph can do better than the rounding of its inputs allows."""
        if self.results[position].dtype in dtypes.INEXACT or self.reference.amplifies_rounding:
            return tolerances.CONDITIONING * self._spreads[position]
        return np.zeros(())

    def bound(self, position: int) -> Array:
        """How far each element may be off. It is infinite where any value will do."""
        return self.tolerance(position) + self.conditioning(position)

    def place(self, worst: Worst) -> str:
        return place(self.kind, worst)

    def measure(
        self, got: Outcome, widened: Outcome | None = None, narrow_step: str = ""
    ) -> Iterator[Measurement]:
        """If a step rounds to half precision too early, `widened` is the outcome where it does not."""
        for position, ((label, dtype, want), value) in enumerate(zip(self.results, self._in_order(got))):
            if want is None:
                continue
            if value.shape != want.shape:
                raise InvalidGraph(f"{label} has shape {list(value.shape)}, and must have {list(want.shape)}")
            allowed = self.tolerance(position)
            worst, cause = tolerances.worst(value, want, dtype, allowed), ""
            # Conditioning costs more evaluations than all the rest, so it waits until it is needed.
            if not worst.is_right:
                allowed = self.bound(position)
                worst = tolerances.worst(value, want, dtype, allowed)
            if widened and dtype in dtypes.FLOATS:
                wide = widest(_arrays(widened)[position])
                if tolerances.worst(wide, want, dtype, allowed).is_right:
                    faithful = tolerances.spread(want, [wide])
                    faithful = faithful + tolerances.relative_allowance(want, dtype, faithful=True)
                    allowed = np.where(np.isinf(allowed), allowed, np.minimum(allowed, faithful))
                    worst = tolerances.worst(value, want, dtype, allowed)
                    cause = "" if worst.is_right else narrow_step
            yield Measurement(label, self.place(worst), worst, cause)

    def _in_order(self, got: Outcome) -> list[Array]:
        """A graph for a target that cannot write gives the written inputs' new values as further outputs."""
        wanted = self.wanted.writes
        if set(got.writes) != set(wanted) and (got.writes or len(got.outputs) != len(self.results)):
            raise InvalidGraph(
                f"the graph writes inputs {sorted(got.writes)}, and the definition {sorted(wanted)}"
            )
        return _arrays(got)

    @cached_property
    def _spreads(self) -> list[Array]:
        centres = _arrays(self.wanted)
        spreads = [np.zeros(np.shape(centre)) for centre in centres]
        for outcome, weight in self.reference.perturbed(self.inputs, self.kind in ("tied", "constant")):
            for spread, centre, other in zip(spreads, centres, _arrays(outcome)):
                if centre is None:
                    continue
                np.maximum(spread, weight * tolerances.spread(centre, [other]), out=spread)
                if self.reference.amplifies_rounding:
                    at_a_pole = ~(np.isfinite(centre) & np.isfinite(other))
                    spread[at_a_pole & ~np.isclose(centre, other, equal_nan=True)] = np.inf
        return spreads
