"""A graph in the interpreter against a reference, forward or backward, at smaller sizes if need be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from expanders.expansion.backward import chosen
from expanders.expansion.call import forced_precision
from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.ir.arrays import Array
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.support.errors import InvalidGraph
from expanders.verify import gradients, half_precision, sweep
from expanders.verify.references import Definition, Reference, SourceGraph
from expanders.verify.shrinking import shrunk
from expanders.verify.trials import Trial, kinds_of
from expanders.verify.verdicts import Finding, Measurement, most_telling
from expanders.vm import memory
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan, is_elementwise, plan
from expanders.wire.document import Json
from expanders.wire.loading import load

# The float64 arrays alive at once while a reference is evaluated and compared, per input and output.
COPIES = 16
# A fault that only some values show gets trials until so many elements have been drawn.
_ENOUGH_ELEMENTS = 2**15
_TRIALS = 4, 16
# What is shrunk at all is shrunk until it is quick.
_QUICK_BYTES = 2**26
_MOST_TYPES_SHOWN = 8


class Settings(NamedTuple):
    options: Options
    seed: int
    max_memory: int


def reference_for(expansion: Expansion, source: Json | None, options: Options) -> Reference:
    if expansion.call:
        return Definition(expansion.call)
    whole = load(source)
    return SourceGraph(whole, forced_precision(options.precision, options.target, whole.inputs))


class Comparison:
    def __init__(self, reference: Reference, graph: Graph, options: Options) -> None:
        self.reference, self.interface = reference, None
        shapes = list(reference.input_shapes)
        if options.backward:
            forward, owner = reference.graph, reference.call.cell.name if reference.call else "the graph"
            of = chosen(owner, "output", reference.output_names, forward.outputs, options.of)
            wrt = chosen(owner, "input", reference.input_names, forward.inputs, options.wrt)
            self.interface = gradients.Interface(of, wrt)
            shapes += [reference.output_shapes[at] for at in of]
        self.planned = plan(graph, shapes)
        boundary = memory.as_doubles([*shapes, *self.planned.output_shapes])
        self.bytes_needed = self.planned.peak_bytes + COPIES * boundary + reference.peak_bytes

    @staticmethod
    def of(
        expansion: Expansion, source: Json | None, options: Options, graph: Graph | None = None
    ) -> Comparison:
        """Of `graph`, or else of the expansion's own as it is on the wire."""
        return Comparison(
            reference_for(expansion, source, options), graph or load(expansion.graph.dump()), options
        )

    def findings(self, settings: Settings) -> list[Finding]:
        memory.require(self.bytes_needed, settings.max_memory)
        reference, planned, found = self.reference, self.planned, []
        try:
            trials = () if reference.accumulates_in_half else self._inputs(settings.seed)
            if (narrow := half_precision.inexact_accumulation(planned, trials)) is not None:
                found.append(Finding(half_precision.describe(narrow, "accumulates in")))
            if self.interface:
                return found + most_telling(
                    gradients.measure(reference, planned, self.interface, settings.seed)
                )
            return found + most_telling(_measure(reference, planned, settings.seed))
        except InvalidGraph as error:
            return [*found, Finding(str(error))]

    def _inputs(self, seed: int) -> Iterator[list[Array]]:
        """Of each kind. A backward graph's further inputs, the outputs' gradients, are ones."""
        for kind in self.reference.kinds:
            inputs = self.reference.draw(kind, seed)
            yield [*inputs, *map(np.ones, self.planned.input_shapes[len(inputs) :])]


def _measure(reference: Reference, planned: Plan, seed: int) -> Iterator[Measurement]:
    narrow_step = half_precision.narrow_step(planned.graph, reference.rounds_early)
    is_swept = sweep.applies(reference, planned)
    for kind in kinds_of(reference):
        for salt in range(_trial_count(planned, kind, bool(narrow_step) and not is_swept)):
            trial = Trial(reference, kind, reference.draw(kind, seed + salt))
            widened = execute(planned, trial.inputs, half_precision.WIDENED) if narrow_step else None
            yield from trial.measure(execute(planned, trial.inputs), widened, narrow_step)
    if is_swept:
        yield from sweep.measure(reference, planned, seed, narrow_step)


def _trial_count(planned: Plan, kind: str, has_narrow_step: bool) -> int:
    if kind == "constant":
        # Only a graph that combines elements can tell that they are equal.
        if not planned.graph.inputs or all(map(is_elementwise, planned.steps)):
            return 0
    elif not has_narrow_step:
        return 1
    return enough_trials(planned)


def enough_trials(planned: Plan) -> int:
    return int(np.clip(_ENOUGH_ELEMENTS // max(map(prod, planned.input_shapes), default=1), *_TRIALS))


def at_a_size_that_runs(comparison: Comparison, source: Json | None, settings: Settings) -> list[Finding]:
    """For the expansion of `source`, which can be made again at other sizes."""
    if source is None or comparison.bytes_needed <= settings.max_memory:
        return comparison.findings(settings)

    def compared(document: Json) -> Comparison:
        return Comparison.of(expansion_of(document, settings.options), document, settings.options)

    goal = max(min(settings.max_memory, _QUICK_BYTES), 1)
    smaller = compared(shrunk(source, lambda document: compared(document).bytes_needed, goal))
    if smaller.bytes_needed > settings.max_memory:
        memory.require(comparison.bytes_needed, settings.max_memory)
    note = f"verified at smaller sizes, {_types(smaller.reference)}"
    reason = f"its own need {memory.readable(comparison.bytes_needed)}, past --max-memory"
    return [Finding(f"{note}: {reason}", is_fault=False), *smaller.findings(settings)]


def _types(reference: Reference) -> str:
    def listed(nodes: Sequence[Node], shapes: Sequence[Shape]) -> str:
        types = [
            f"{dtypes.ABBREVIATION[x.dtype]}{list(shape)}".replace(" ", "") for x, shape in zip(nodes, shapes)
        ]
        return " ".join(types[:_MOST_TYPES_SHOWN]) + " ..." * (len(types) > _MOST_TYPES_SHOWN)

    graph = reference.graph
    return (
        f"{listed(graph.inputs, reference.input_shapes)} -> {listed(graph.outputs, reference.output_shapes)}"
    )
