"""What a graph is verified against: inputs that suit it, and the results wanted for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from expanders.expansion import catalogue, names
from expanders.expansion.call import Call
from expanders.expansion.pipeline import expand_call
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome
from expanders.ir.graph import Graph
from expanders.ir.shapes import Shape
from expanders.passes import precision
from expanders.support.errors import InvalidGraph
from expanders.verify import half_precision, perturbation, samples, stand_ins
from expanders.vm import definitions, memory

# Large enough to reach past the kink or the pole at a tie.
_COARSE_STEP = 2.0**-4


class Oracle(ABC):
    """Arrays go in and out as the graph stores them."""

    # The op, where the graph stands for one.
    call: Call | None = None
    # Has the inputs and outputs of the forward graph, but for inputs that were attrs.
    graph: Graph
    regimes: Sequence[str]
    gradient_regimes: Sequence[str]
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
    # Whether a NaN among the results wanted must be met.
    defines_nan = True
    # Whether one step's rounding error may flip a later comparison, or take a later step across a pole.
    amplifies_rounding = False
    # The absolute error that the results wanted may themselves have.
    uncertainty = 0.0

    @abstractmethod
    def draw(self, regime: str, seed: int) -> list[Array]: ...

    @abstractmethod
    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        """An output without a meaning is None."""

    @abstractmethod
    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        """Outcomes that rounding errors could lead to, each with a weight for its distance."""

    @abstractmethod
    def elementwise(self, x: Array) -> Outcome:
        """The outcome on a vector of any length. Raises an ExpanderError where that has no meaning."""

    def unrounded(self, inputs: Sequence[Array]) -> Outcome:
        return self.evaluate(inputs)

    def into_domain(self, x: Array) -> Array:
        return x

    def input_label(self, position: int) -> str:
        return f"input {position} ({self.input_names[position]})"

    def output_label(self, position: int) -> str:
        return f"output {position} ({self.output_names[position]})"


class OpOracle(Oracle):
    """An op's definition."""

    call: Call
    regimes = ("ordinary", "tied", "small", "tiny", "wide", "large", "large positive", "constant")
    gradient_regimes = ("ordinary", "tied", "small", "wide", "large")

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
        # A textbook formula such as 1 + tanh(u) cancels in float64 too.
        self.uncertainty = 0 if catalogue.is_builtin(call.cell) else 1e-14

    def draw(self, regime: str, seed: int) -> list[Array]:
        return samples.as_stored(self.call, samples.for_call(self.call, regime, seed))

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
        step = self._rounding_error
        for salt in range(perturbation.SAMPLES):
            yield self.evaluate([perturbation.keeping_ties(x, step, salt) for x in inputs]), 1
            if has_ties:
                # Equal terms cancel exactly in the definition, and only to rounding in a graph. A coarse
                # step, scaled down, allows for that, but not for dividing what is left by sqrt(epsilon).
                random = np.random.default_rng(salt)
                coarse = [perturbation.breaking_ties(x, _COARSE_STEP, random) for x in inputs]
                yield self.evaluate(coarse), step / _COARSE_STEP

    def elementwise(self, x: Array) -> Outcome:
        outputs, writes = definitions.evaluate(self.call, [x])
        return Outcome([outputs[at] for at in self._kept], writes)

    def output_label(self, position: int) -> str:
        # Where attrs switch outputs off, a position does not say which is left.
        is_named = len(self.graph.outputs) == len(self.call.cell.signature.outputs)
        return f"output {self._kept[position]}" + (f" ({self.output_names[position]})" if is_named else "")

    def into_domain(self, x: Array) -> Array:
        return definitions.into_domain(self.call, [x])[0]
