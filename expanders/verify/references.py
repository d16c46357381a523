"""What a graph is compared with: an op's definition or a source graph, each with inputs that suit it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from expanders.expansion import catalogue, names
from expanders.expansion.call import Call
from expanders.expansion.tracing import expand_call
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Undeclared
from expanders.ir.shapes import Shape
from expanders.passes import precision
from expanders.support.errors import Declined, InvalidGraph, cut
from expanders.verify import half_precision, samples, stand_ins, tolerances
from expanders.vm import definitions, memory
from expanders.vm.definitions import FusedStep
from expanders.vm.interpreter import execute
from expanders.vm.planning import on_vectors, plan

UNROUNDED = {**dict.fromkeys(dtypes.FLOATS, "float64"), "complex64": "complex128"}
# Large enough to reach past the kink or the pole at a tie.
_COARSE_STEP = 2.0**-4


class Reference(ABC):
    """Arrays go in and out as the graph stores them."""

    # The op, where the graph stands for one.
    call: Call | None = None
    # Has the inputs and outputs of the forward graph, but for inputs that were attrs.
    graph: Graph
    kinds: Sequence[str]
    gradient_kinds: Sequence[str]
    input_names: Sequence[str]
    output_names: Sequence[str]
    input_shapes: Sequence[Shape]
    output_shapes: Sequence[Shape]
    # The memory that an evaluation takes, beside its inputs and outputs.
    peak_bytes = 0
    # The float type that the graph was told to compute in.
    forced: str | None = None
    # Whether steps before the last may round to half precision, and whether sums may.
    rounds_early = True
    accumulates_in_half = True
    absolute_near_zero = False
    # Whether one step's rounding error may flip a later comparison, or take a later step across a pole.
    amplifies_rounding = False
    # The absolute error that the results wanted may themselves have.
    uncertainty = 0.0

    @abstractmethod
    def draw(self, kind: str, seed: int) -> list[Array]: ...

    @abstractmethod
    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        """An output without a meaning is None."""

    @abstractmethod
    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        """Outcomes that rounding errors could lead to, each with a weight for its distance."""

    def _with_perturbed_inputs(
        self, inputs: Sequence[Array], has_ties: bool, step: float
    ) -> Iterator[tuple[Outcome, float]]:
        for salt in range(tolerances.PERTURBATIONS):
            yield self.evaluate([tolerances.keeping_ties(x, step, salt) for x in inputs]), 1
            if has_ties:
                # Equal terms cancel exactly in the definition, and only to rounding in a graph. A coarse
                # step, scaled down, allows for that, but not for dividing what is left by sqrt(epsilon).
                random = np.random.default_rng(salt)
                coarse = [tolerances.breaking_ties(x, _COARSE_STEP, random) for x in inputs]
                yield self.evaluate(coarse), step / _COARSE_STEP

    def elementwise(self, *vectors: Array) -> Outcome:
        """The outcome on vectors of any length. Raises an ExpanderError where that has no meaning."""
        raise Declined("it runs only at its own shapes")

    def tolerance(self, position: int, want: Array, dtype: str) -> Array:
        """How far a result may be off where nothing cancels."""
        allowed = tolerances.allowance(want, dtype, tolerances.FORCED[self.forced], self.absolute_near_zero)
        return allowed + self.uncertainty * (dtype in dtypes.INEXACT)

    def undefined(self, inputs: Sequence[Array], want: Array) -> Array:
        """The elements of a result for which any value will do."""
        return np.array(False)

    def output_dtype(self, position: int) -> str:
        return self.graph.outputs[position].dtype

    def unrounded(self, inputs: Sequence[Array]) -> Outcome:
        return self.evaluate(inputs)

    def into_domain(self, x: Array) -> Array:
        return x

    def input_label(self, position: int) -> str:
        return f"input {position} ({self.input_names[position]})"

    def output_label(self, position: int) -> str:
        return f"output {position} ({self.output_names[position]})"


class Definition(Reference):
    """An op's definition."""

    call: Call
    kinds: Sequence[str] = samples.OF_AN_OP
    gradient_kinds: Sequence[str] = ("ordinary", "tied", "small", "wide", "large")

    def __init__(self, call: Call, kept: Sequence[int] | None = None) -> None:
        """`kept` has the positions of the op's outputs that the graph gives, where it gives only some."""
        self.call = call = stand_ins.with_known_sizes(call)
        self.input_shapes = stand_ins.input_shapes(call)
        self.forced = call.precision
        self.graph = expand_call(call)
        self._kept = kept or range(len(self.graph.outputs))
        self.input_names = names.input_names(call)
        output_names = names.output_names(call, len(self.graph.outputs))
        self.output_names = [output_names[at] for at in self._kept]
        self.output_shapes = [shapes.stored(self.graph.outputs[at].shape) for at in self._kept]
        self.peak_bytes = 4 * max((memory.as_doubles([node.shape]) for node in self.graph.nodes), default=0)
        self._operand_dtype = half_precision.product_operand_dtype(self.graph)
        self.accumulates_in_half = self.forced == "float16"
        self.rounds_early = self.accumulates_in_half or self._operand_dtype is not None
        self.absolute_near_zero = definitions.is_absolute_near_zero(call.cell)
        if self.forced == "float16" and definitions.is_moderate_in_float16(call.cell):
            self.kinds = self.gradient_kinds = samples.MODERATE
        # A textbook formula such as 1 + tanh(u) cancels in float64 too.
        self.uncertainty = 0 if catalogue.is_builtin(call.cell) else 1e-14

    def draw(self, kind: str, seed: int) -> list[Array]:
        return samples.as_stored(self.call, samples.for_call(self.call, kind, seed))

    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        outputs, writes = definitions.evaluate(self.call, definitions.logical_inputs(self.call, inputs))
        if len(outputs) != len(self.graph.outputs):
            raise InvalidGraph(
                f"the graph has {len(self.graph.outputs)} output(s), and the definition {len(outputs)}"
            )
        return Outcome(
            [
                None if outputs[at] is None else definitions.stored(outputs[at], shape, f"output {at}")
                for at, shape in zip(self._kept, self.output_shapes)
            ],
            {at: definitions.stored(x, inputs[at].shape, f"written input {at}") for at, x in writes.items()},
        )

    @cached_property
    def _rounding_error(self) -> float:
        if self._operand_dtype:
            # Operands are rounded once, where the steps of the working type are many.
            return dtypes.epsilon(self._operand_dtype) / 4
        return dtypes.epsilon(self.forced or precision.working_dtype(self.call.inputs))

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        return self._with_perturbed_inputs(inputs, has_ties, self._rounding_error)

    def elementwise(self, *vectors: Array) -> Outcome:
        outputs, writes = definitions.evaluate(self.call, vectors)
        return Outcome([outputs[at] for at in self._kept], writes)

    def output_dtype(self, position: int) -> str:
        return self.graph.outputs[self._kept[position]].dtype

    def output_label(self, position: int) -> str:
        # Where attrs switch outputs off, a position does not say which is left.
        is_named = len(self.graph.outputs) == len(self.call.cell.signature.outputs)
        return f"output {self._kept[position]}" + (f" ({self.output_names[position]})" if is_named else "")

    def into_domain(self, x: Array) -> Array:
        return definitions.into_domain(self.call, [x])[0]


class SourceGraph(Reference):
    """A composite graph in the interpreter, where each fused node runs as its op's definition."""

    # Extreme inputs are for each node alone: one node's would reach the next as anything.
    kinds: Sequence[str] = ("ordinary", "positive", "tied", "small")
    # At a tie, the kinks of two nodes may cancel, and the chain rule then says nothing of the derivative.
    gradient_kinds = ("ordinary", "positive")
    amplifies_rounding = True

    def __init__(self, graph: Graph, forced: str | None = None, input_shapes: Sequence[Shape] = ()) -> None:
        self.graph, self.forced = graph, forced
        self.planned = plan(graph, input_shapes or stand_ins.input_shapes(graph))
        self.input_shapes, self.output_shapes = self.planned.input_shapes, self.planned.output_shapes
        self.peak_bytes = 4 * self.planned.peak_bytes
        self.accumulates_in_half = forced == "float16" or bool(half_precision.half_accumulations(graph))
        self.input_names = [cut(node.name) for node in graph.inputs]
        self.output_names = [cut(node.name) for node in graph.outputs]

    def draw(self, kind: str, seed: int, constants: Sequence[float] = ()) -> list[Array]:
        inputs = samples.for_plan(self.planned, kind, seed, constants)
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
        return execute(self.planned, inputs, UNROUNDED)

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        for salt in range(tolerances.PERTURBATIONS):
            moved = [self._perturb(salt, node, x) for node, x in zip(self.graph.inputs, inputs)]
            yield _widest(execute(self.planned, moved, observe=partial(self._perturb, salt))), 1

    def undefined(self, inputs: Sequence[Array], want: Array) -> Array:
        """A definition gives NaN for a result that has no meaning."""
        has_definitions = any(isinstance(step.function, FusedStep) for step in self.planned.steps)
        return np.asarray(has_definitions and np.isnan(want))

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
        return rounded(tolerances.keeping_ties(value, step, salt), node.dtype)

    def elementwise(self, *vectors: Array) -> Outcome:
        planned = on_vectors(self.planned, vectors[0].size) if len(self.graph.nodes) == 1 else None
        if planned is None:
            raise Declined("only one primitive is held to a relative bound")
        return execute(planned, vectors, UNROUNDED)


def _widest(outcome: Outcome) -> Outcome:
    return Outcome(list(map(widest, outcome.outputs)), {at: widest(x) for at, x in outcome.writes.items()})
