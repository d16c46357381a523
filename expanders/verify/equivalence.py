"""Whether two graphs compute the same function, and so what a change in a fixture's graph means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Callable

import numpy as np

from expanders.expansion import names
from expanders.expansion.call import Call
from expanders.expansion.dispatch import Expansion
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, widest
from expanders.ir.graph import Graph
from expanders.support.errors import ExpanderError, InvalidGraph
from expanders.verify import diff, samples, stand_ins
from expanders.verify.comparison import enough_trials
from expanders.verify.expansions import verify
from expanders.verify.references import SourceGraph
from expanders.verify.trials import Trial
from expanders.verify.verdicts import Change, Verdict
from expanders.vm import definitions, memory
from expanders.vm.definitions import NoDefinition
from expanders.vm.interpreter import execute
from expanders.wire.document import Json
from expanders.wire.loading import load

_COPIES = 8
_TRIALS = 3
_ONLY_STEPS = "only the steps changed"
# On the other kinds, one formula may overflow or divide 0 by 0 where a better one does not.
_MODERATE = ("ordinary", "tied", "positive", samples.NEAR_CONSTANTS)


class _Counterpart(SourceGraph):
    """One of two graphs. It runs in float64, so that only a difference in the formula shows."""

    amplifies_rounding = False

    def __init__(self, graph: Graph, call: Call | None, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__(graph, input_shapes=shapes)
        self.call = call
        self.kinds = (*(() if call else ("positive",)), *samples.OF_AN_OP, samples.NEAR_CONSTANTS)
        # Rounding to the interface's own precision is no difference; rounding to less is one.
        interface = {dtypes.PART.get(node.dtype, node.dtype) for node in (*graph.inputs, *graph.outputs)}
        bits = min((dtypes.SIGNIFICAND_BITS[dtype] for dtype in interface & dtypes.FLOATS), default=0)
        self._exact = {dtype: "float64" for dtype in dtypes.FLOATS if dtypes.SIGNIFICAND_BITS[dtype] >= bits}
        if "float32" in self._exact:
            self._exact["complex64"] = "complex128"
        # A float32 graph's constants are only right to float32.
        self._step = dtypes.epsilon("float64" if bits > 24 else "float32")

    def draw(self, kind: str, seed: int, constants: Sequence[float] = ()) -> list[Array]:
        if self.call:
            return samples.as_stored(self.call, samples.for_call(self.call, kind, seed, constants))
        return super().draw(kind, seed, constants)

    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        outputs, writes = execute(self.planned, inputs, self._exact)
        return Outcome(
            [None if at in self._meaningless else widest(y) for at, y in enumerate(outputs)],
            {at: widest(x) for at, x in writes.items()},
        )

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        return self._with_perturbed_inputs(inputs, has_ties, self._step)

    @cached_property
    def _meaningless(self) -> set[int]:
        with suppress(NoDefinition):
            if self.call:
                outputs = definitions.evaluate(self.call, samples.for_call(self.call, "ordinary", 0)).outputs
                # Noise has no value to verify, but two graphs with one seed still draw the same.
                return {at for at, value in enumerate(outputs) if value is None and len(outputs) > 1}
        return set()

    def input_label(self, position: int) -> str:
        return names.input_label(self.call, position)

    def output_label(self, position: int) -> str:
        return names.output_label(self.call, position, len(self.graph.outputs))


def difference(a: Graph, b: Graph, call: Call | None, seed: int, max_memory: int) -> str | None:
    """Why two graphs are not equivalent; None if they are. With a call, inputs come from its op's domain."""
    return next(diff.interface_differences(a, b), None) or _value_difference(a, b, call, seed, max_memory)


def _value_difference(a: Graph, b: Graph, call: Call | None, seed: int, max_memory: int) -> str | None:
    call = call and stand_ins.with_known_sizes(call)
    shapes = stand_ins.input_shapes(call or a)
    first, second = _Counterpart(a, call, shapes), _Counterpart(b, call, shapes)
    boundary = memory.as_doubles([*shapes, *first.output_shapes, *second.output_shapes])
    memory.require(max(first.peak_bytes, second.peak_bytes) + _COPIES * boundary, max_memory)
    # A threshold that has moved shows only between its two values.
    ours, theirs = samples.constants_of(a), samples.constants_of(b)
    constants = sorted(ours ^ theirs or ours)
    for kind in first.kinds:
        for salt in range(enough_trials(first.planned) if kind == samples.NEAR_CONSTANTS else _TRIALS):
            trial = Trial(first, kind, first.draw(kind, seed + salt, constants))
            if found := _first_mismatch(trial, second.evaluate(trial.inputs)):
                return found
    return None


def _first_mismatch(trial: Trial, got: Outcome) -> str | None:
    if one_sided := trial.wanted.writes.keys() ^ got.writes.keys():
        return f"only one of them has a written {trial.reference.input_label(min(one_sided))}"
    if trial.kind not in _MODERATE and _count_not_finite(trial.wanted) != _count_not_finite(got):
        return None
    try:
        for label, _, worst, *_ in trial.measure(got):
            if not worst.is_right:
                values = f"{worst.want:.9g} and {worst.got:.9g}"
                return f"{label} at {list(worst.position)} is {values}, on {trial.kind} inputs"
    except InvalidGraph as error:
        return error.reason
    return None


def _count_not_finite(outcome: Outcome) -> int:
    arrays = (*outcome.outputs, *outcome.writes.values())
    return sum(int(np.sum(~np.isfinite(each))) for each in arrays if each is not None)


def classify(
    expected: Json, expected_name: str, expansion: Expansion, source: Json, options: Options, max_memory: int
) -> Change:
    """`source` and `options` are what the expansion was made from."""
    actual = expansion.graph.dump()
    old, new = load(expected), load(actual)

    verified = partial(verify, "", expansion, max_memory=max_memory, source=source, options=options)
    try:
        if mismatch := next(diff.interface_differences(old, new), None):
            change = _with_verdict(f"the interface changed: {mismatch}", verified)
        elif in_values := _value_difference(old, new, expansion.call, 0, max_memory):
            change = _with_verdict(f"the values changed: {in_values}", verified, expected)
        else:
            change = _with_verdict("", verified)
    except ExpanderError as error:
        change = Change(f"the graph changed, and its values could not be checked: {error}")
    names.of_call(expansion.call, old).apply(old)
    steps = diff.lines(old, new, expected_name, "actual")
    steps = steps or [f"the text forms agree; the JSON parts at {diff.json_difference(expected, actual)}"]
    return change._replace(details=[*change.details, *steps])


def _with_verdict(difference: str, verified: Callable[..., Verdict], expected: Json | None = None) -> Change:
    """The comparison in float64 saw no rounding and no overflow, so the new graph must also pass `verify`."""
    try:
        verdict = verified()
    except NoDefinition as error:
        return Change(f"{difference or _ONLY_STEPS} (not verified: {error})", equivalent=not difference)
    if verdict.status:
        difference = difference or "the formula is the same"
        return Change(f"{difference}; the new graph FAILS verify", verdict.details, wrong=True)
    if not difference:
        return Change(_ONLY_STEPS, equivalent=True)
    correction = ", and the expected one fails it" if expected and verified(expected).status else ""
    return Change(f"{difference}; the new graph passes verify{correction}")
