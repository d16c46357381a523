"""A composite graph as the oracle for its own expansion: it runs each fused node as its op's definition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Undeclared
from expanders.support.errors import Declined, InvalidGraph, cut
from expanders.verify import half_precision, perturbation, samples, stand_ins, tolerances
from expanders.verify.references import Oracle
from expanders.vm.definitions import FusedStep
from expanders.vm.interpreter import execute
from expanders.vm.planning import on_vectors, plan

_UNROUNDED = {**dict.fromkeys(dtypes.FLOATS, "float64"), "complex64": "complex128"}


class GraphOracle(Oracle):
    # Extreme inputs are for each node alone: one node's would reach the next as anything.
    regimes = ("ordinary", "positive", "tied", "small")
    # At a tie, the kinks of two nodes may cancel, and the chain rule then says nothing of the derivative.
    gradient_regimes = ("ordinary", "positive")
    amplifies_rounding = True

    def __init__(self, graph: Graph, forced: str | None) -> None:
        self.graph, self.forced = graph, forced
        self.planned = plan(graph, stand_ins.input_shapes(graph))
        self.input_shapes, self.output_shapes = self.planned.input_shapes, self.planned.output_shapes
        self.peak_bytes = 4 * self.planned.peak_bytes
        self.accumulates_in_half = forced == "float16" or any(half_precision.half_accumulations(graph))
        self.defines_nan = not any(isinstance(step.function, FusedStep) for step in self.planned.steps)
        self.input_names = [cut(node.name) for node in graph.inputs]
        self.output_names = [cut(node.name) for node in graph.outputs]

    def draw(self, regime: str, seed: int) -> list[Array]:
        inputs = samples.for_plan(self.planned, regime, seed)
        is_integer = [node.dtype in dtypes.INTEGERS for node in self.graph.inputs]
        try:
            if any(is_integer):
                execute(self.planned, inputs)
        except InvalidGraph:
            # The graph computes an index, which cannot be traced back to a range for its inputs.
            return [np.zeros_like(x) if zeroed else x for x, zeroed in zip(inputs, is_integer)]
        return inputs

    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        return _widest(execute(self.planned, inputs))

    def unrounded(self, inputs: Sequence[Array]) -> Outcome:
        return execute(self.planned, inputs, _UNROUNDED)

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        for salt in range(perturbation.SAMPLES):
            moved = [self._perturb(salt, node, x) for node, x in zip(self.graph.inputs, inputs)]
            yield _widest(execute(self.planned, moved, observe=partial(self._perturb, salt))), 1

    def _perturb(self, salt: int, node: Node, value: Array) -> Array:
        """By about the error that a right expansion of the node may have."""
        if node.dtype not in dtypes.INEXACT or (node.primitive and not node.primitive.rounds):
            return value
        floats = dtypes.PART.get(node.dtype, node.dtype), self.forced or "float64"
        step: Array = np.max([max(dtypes.epsilon(each), tolerances.RELATIVE[each] / 32) for each in floats])
        if isinstance(node.primitive, Undeclared):
            # In a fused op terms may cancel, so its error is in proportion to its larger results.
            size = np.nan_to_num(np.abs(widest(value)), posinf=0)
            step = step * (1 + min(1, size.max(initial=0)) / np.maximum(size, np.finfo(float).tiny))
        return rounded(perturbation.keeping_ties(value, step, salt), node.dtype)

    def elementwise(self, x: Array) -> Outcome:
        planned = on_vectors(self.planned, x.size) if len(self.graph.nodes) == 1 else None
        if planned is None:
            raise Declined("only one primitive is held to a relative bound")
        return execute(planned, [x], _UNROUNDED)


def _widest(outcome: Outcome) -> Outcome:
    return Outcome(list(map(widest, outcome.outputs)), {at: widest(x) for at, x in outcome.writes.items()})
