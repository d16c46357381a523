"""A graph's values against those wanted, on inputs of many kinds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import dtypes
from expanders.ir.arrays import Array, Outcome, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.support.errors import InvalidGraph
from expanders.verify import half_precision, perturbation, sweep, tolerances
from expanders.verify.measurement import Measurement, most_telling, on
from expanders.verify.references import Oracle
from expanders.vm import memory
from expanders.vm.interpreter import execute
from expanders.vm.planning import Plan, is_elementwise

# A graph that is told to compute in float16 rounds at every step, not once.
_FORCED_TOLERANCE = {None: 0.0, "float32": tolerances.RELATIVE["float32"], "float16": 2e-2}
# The float64 arrays alive at once while a definition is evaluated and compared, per input and output.
_COPIES = 16
# A fault that only some values show gets trials until so many elements have been drawn.
_ENOUGH_ELEMENTS = 2**15
_TRIALS = 4, 16


def memory_needed(planned: Plan) -> int:
    return planned.peak_bytes + _COPIES * memory.as_doubles([*planned.input_shapes, *planned.output_shapes])


def measure(oracle: Oracle, planned: Plan, seed: int) -> list[Measurement]:
    """The most telling element of each output and each written input."""
    narrow_step = half_precision.narrow_step(planned.graph, oracle.rounds_early)
    is_swept = sweep.applies(oracle, planned)
    found = [
        each
        for regime in oracle.regimes
        for trial in range(_trials(planned, regime, oracle.forced, bool(narrow_step) and not is_swept))
        for each in _compare(oracle, planned, regime, oracle.draw(regime, seed + trial), narrow_step)
    ]
    if is_swept:
        found += sweep.measure(oracle, planned, seed, narrow_step)
    return most_telling(found)


def _trials(planned: Plan, regime: str, forced: str | None, has_narrow_step: bool) -> int:
    if regime in ("small", "tiny") and forced == "float16":
        # These or their products underflow, which is no fault of the formula.
        return 0
    if regime == "constant":
        # Only a graph that combines elements can tell that they are equal.
        if not planned.graph.inputs or all(map(is_elementwise, planned.steps)):
            return 0
    elif not has_narrow_step:
        return 1
    elements = max(map(prod, planned.input_shapes), default=1)
    return int(np.clip(_ENOUGH_ELEMENTS // elements, *_TRIALS))


def labelled(call: Call | None, graph: Graph, outcome: Outcome) -> dict[str, tuple[Node, Array | None]]:
    """Each output and written input of an outcome, with its node, under a name for people."""
    signature = call.cell.signature if call else None
    entries: dict[str, tuple[Node, Array | None]] = {}
    for position, (node, value) in enumerate(zip(graph.outputs, outcome.outputs)):
        named = signature and len(signature.outputs) == len(graph.outputs) and signature.outputs[position]
        entries[f"output {position} ({named.name})" if named else f"output {position}"] = node, value
    for position, value in sorted(outcome.writes.items()):
        name = f" ({signature.input_at(position).name})" if signature else ""
        entries[f"written input {position}{name}"] = graph.inputs[position], value
    return entries


def _results(outcome: Outcome) -> list[Array]:
    return [*outcome.outputs, *(value for _, value in sorted(outcome.writes.items()))]


def _compare(
    oracle: Oracle, planned: Plan, regime: str, inputs: Sequence[Array], narrow_step: str
) -> Iterator[Measurement]:
    got, wanted = execute(planned, inputs), oracle.evaluate(inputs)
    if set(wanted.writes) != set(got.writes):
        raise InvalidGraph(
            f"the graph writes inputs {sorted(got.writes)}, and the definition {sorted(wanted.writes)}"
        )
    widened = _results(execute(planned, inputs, half_precision.WIDENED)) if narrow_step else []
    spreads: list[Array] = []
    graph = planned.graph
    labels = [*map(oracle.output_label, range(len(graph.outputs)))]
    labels += [f"written {oracle.input_label(at)}" for at in sorted(got.writes)]
    nodes = [*graph.outputs, *(graph.inputs[at] for at in sorted(got.writes))]
    for position, (label, node, value, want) in enumerate(
        zip(labels, nodes, _results(got), _results(wanted))
    ):
        if want is None:
            continue
        if value.shape != want.shape:
            raise InvalidGraph(f"{label} has shape {list(value.shape)}, and must have {list(want.shape)}")
        if not oracle.defines_nan:
            want = np.where(np.isnan(want), widest(value), want)
        forced = _FORCED_TOLERANCE[oracle.forced]
        allowed = tolerances.allowance(want, node.dtype, forced, oracle.absolute_near_zero)
        allowed = allowed + oracle.uncertainty * (node.dtype in dtypes.INEXACT)
        worst, cause = tolerances.worst(value, want, node.dtype, allowed), ""
        if not worst.is_right and (node.dtype in dtypes.INEXACT or oracle.amplifies_rounding):
            # Where terms cancel, no graph can do better than the rounding of its inputs allows.
            spreads = spreads or _spreads(oracle, inputs, wanted, regime in ("tied", "constant"))
            allowed = allowed + perturbation.CONDITIONING * spreads[position]
            worst = tolerances.worst(value, want, node.dtype, allowed)
        if widened and node.dtype in dtypes.FLOATS:
            ours = perturbation.spread(want, [widest(widened[position])])
            if tolerances.worst(widened[position], want, node.dtype, allowed).is_right:
                faithful = ours + tolerances.relative_allowance(want, node.dtype, faithful=True)
                worst = tolerances.worst(value, want, node.dtype, np.minimum(allowed, faithful))
                cause = "" if worst.is_right else narrow_step
        yield Measurement(label, on(regime, worst), worst, cause)


def _spreads(oracle: Oracle, inputs: Sequence[Array], wanted: Outcome, has_ties: bool) -> list[Array]:
    centres = _results(wanted)
    spreads = [np.zeros(np.shape(centre)) for centre in centres]
    for outcome, weight in oracle.perturbed(inputs, has_ties):
        for spread, centre, other in zip(spreads, centres, _results(outcome)):
            if centre is None:
                continue
            np.maximum(spread, weight * perturbation.spread(centre, [other]), out=spread)
            if oracle.amplifies_rounding:
                at_a_pole = ~(np.isfinite(centre) & np.isfinite(other))
                spread[at_a_pole & ~np.isclose(centre, other, equal_nan=True)] = np.inf
    return spreads
