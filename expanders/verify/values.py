"""One graph's values against an oracle, forward or backward, at smaller sizes if it is too large to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from expanders.expansion.backward import chosen
from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.support.errors import InvalidGraph
from expanders.verify import gradients, half_precision, verification
from expanders.verify.graph_oracle import GraphOracle
from expanders.verify.references import OpOracle, Oracle
from expanders.verify.shrinking import shrunk
from expanders.vm import memory
from expanders.vm.planning import plan
from expanders.wire.document import Json
from expanders.wire.loading import load

# What is shrunk at all is shrunk until it is quick.
_QUICK_BYTES = 2**26
_MOST_TYPES_SHOWN = 8


class Settings(NamedTuple):
    options: Options
    seed: int
    max_memory: int


class Finding(NamedTuple):
    line: str
    is_fault: bool = True
    is_warning: bool = False


class Comparison:
    def __init__(self, oracle: Oracle, graph: Graph, options: Options) -> None:
        self.oracle, self.interface = oracle, None
        shapes = list(oracle.input_shapes)
        if options.backward:
            forward, owner = oracle.graph, oracle.call.cell.name if oracle.call else "the graph"
            of = chosen(owner, "output", oracle.output_names, forward.outputs, options.of)
            wrt = chosen(owner, "input", oracle.input_names, forward.inputs, options.wrt)
            self.interface = gradients.Interface(of, wrt)
            shapes += [oracle.output_shapes[at] for at in of]
        self.planned = plan(graph, shapes)
        self.bytes_needed = verification.memory_needed(self.planned) + oracle.peak_bytes

    @staticmethod
    def of(
        expansion: Expansion, source: Json | None, options: Options, graph: Graph | None = None
    ) -> Comparison:
        """Of `graph`, or else of the expansion's own as it is on the wire."""
        call = expansion.call
        oracle = OpOracle(call) if call else GraphOracle(load(source), options.precision)
        return Comparison(oracle, graph or load(expansion.graph.dump()), options)

    def findings(self, settings: Settings) -> list[Finding]:
        memory.require(self.bytes_needed, settings.max_memory)
        oracle, graph = self.oracle, self.planned.graph
        narrow = None if oracle.accumulates_in_half else next(half_precision.half_accumulations(graph), None)
        found = [] if narrow is None else [Finding(half_precision.describe(narrow, "accumulates in"))]
        try:
            if self.interface:
                measurements = gradients.measure(oracle, self.planned, self.interface, settings.seed)
            else:
                measurements = verification.measure(oracle, self.planned, settings.seed)
        except InvalidGraph as error:
            return [*found, Finding(str(error))]
        return found + [Finding(str(each), each.is_fault, each.only_warns) for each in measurements]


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
    note = f"verified at smaller sizes, {_types(smaller.oracle)}"
    reason = f"its own need {memory.readable(comparison.bytes_needed)}, past --max-memory"
    return [Finding(f"{note}: {reason}", is_fault=False), *smaller.findings(settings)]


def _types(oracle: Oracle) -> str:
    def listed(nodes: Sequence[Node], shapes: Sequence[Shape]) -> str:
        types = [
            f"{dtypes.ABBREVIATION[x.dtype]}{list(shape)}".replace(" ", "") for x, shape in zip(nodes, shapes)
        ]
        return " ".join(types[:_MOST_TYPES_SHOWN]) + " ..." * (len(types) > _MOST_TYPES_SHOWN)

    graph = oracle.graph
    return f"{listed(graph.inputs, oracle.input_shapes)} -> {listed(graph.outputs, oracle.output_shapes)}"
