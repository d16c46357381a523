"""A graph's values against the op's definition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ops.defining import ABSOLUTE_ERROR_ONLY
from expanders.passes import fractal_nz, precision
from expanders.support.errors import InvalidGraph
from expanders.vm import memory, reference, sampling, stand_ins, tolerance
from expanders.vm.interpreter import execute
from expanders.vm.planning import plan
from expanders.vm.tolerance import Worst

_REGIMES = ("ordinary", "tied", "wide", "large", "large positive")
# How many rounding errors of its inputs a result may be off by, on top of the tolerance.
_CONDITIONING = 16
# A graph that is told to compute in float16 rounds at every step, not once.
_FORCED_TOLERANCE = {None: 0.0, "float32": tolerance.RELATIVE["float32"], "float16": 2e-2}
# The float64 arrays alive at once while a definition is evaluated and compared, per input and output.
_COPIES = 16


class Measurement(NamedTuple):
    label: str
    regime: str
    worst: Worst


def measure(call: Call, graph: Graph, seed: int, max_memory: int) -> list[Measurement]:
    """The worst element of each output and each written input, over all regimes."""
    call = stand_ins.with_known_sizes(call)
    planned = plan(graph, stand_ins.input_shapes(call))
    boundary = memory.as_doubles([*planned.input_shapes, *planned.output_shapes])
    memory.require(planned.peak_bytes + _COPIES * boundary, max_memory)
    found: dict[str, Measurement] = {}
    for regime in _REGIMES:
        inputs = sampling.for_call(call, regime, seed)
        got = execute(planned, sampling.as_stored(call, inputs))
        for label, worst in _judge(call, graph, inputs, got):
            # A mismatch on ordinary inputs says more than a worse one on large inputs.
            if label not in found or (
                found[label].worst.is_right and worst.excess > found[label].worst.excess
            ):
                found[label] = Measurement(label, regime, worst)
    return list(found.values())


def labelled(call: Call | None, graph: Graph, outcome: Outcome) -> dict[str, tuple[Node, Array | None]]:
    """Each output and written input of an outcome, with its node, under a name for people."""
    signature = call.cell.signature if call else None
    entries: dict[str, tuple[Node, Array | None]] = {}
    for position, (node, value) in enumerate(zip(graph.outputs, outcome.outputs)):
        named = signature and len(signature.outputs) == len(graph.outputs) and signature.outputs[position]
        entries[f"output {position} ({named.name})" if named else f"output {position}"] = node, value
    for position, value in outcome.writes.items():
        name = f" ({signature.input_at(position).name})" if signature else ""
        entries[f"written input {position}{name}"] = graph.inputs[position], value
    return entries


def _judge(call: Call, graph: Graph, inputs: Sequence[Array], got: Outcome) -> Iterator[tuple[str, Worst]]:
    want = reference.evaluate(call, inputs)
    if len(want.outputs) != len(got.outputs):
        raise InvalidGraph(
            f"the graph has {len(got.outputs)} output(s), and the definition {len(want.outputs)}"
        )
    if set(want.writes) != set(got.writes):
        raise InvalidGraph(
            f"the graph writes inputs {sorted(got.writes)}, and the definition {sorted(want.writes)}"
        )
    wanted = labelled(call, graph, want)
    nudged: list[dict[str, tuple[Node, Array | None]]] = []
    for label, (node, value) in labelled(call, graph, got).items():
        expected = wanted[label][1]
        if value is None or expected is None:
            continue
        expected = _laid_out(expected, value, label)
        forced = _FORCED_TOLERANCE[call.precision]
        allowed = tolerance.allowance(expected, node.dtype, forced, call.cell.name in ABSOLUTE_ERROR_ONLY)
        worst = tolerance.worst(value, expected, node.dtype, allowed)
        if not worst.is_right and node.dtype in dtypes.INEXACT:
            # Where terms cancel, no graph can do better than the rounding of its inputs allows.
            working = call.precision or precision.working_dtype(call.inputs)
            nudged = nudged or [
                labelled(call, graph, each) for each in reference.nudged_outcomes(call, inputs, working)
            ]
            others = [_laid_out(np.asarray(each[label][1]), value, label) for each in nudged]
            worst = tolerance.worst(
                value, expected, node.dtype, allowed + _CONDITIONING * _spread(expected, others)
            )
        yield label, worst


def _spread(expected: Array, others: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        moved = np.max([np.abs(other - expected) for other in others], axis=0)
    return np.where(np.isfinite(moved), moved, 0)


def _laid_out(expected: Array, got: Array, label: str) -> Array:
    """The definition's logical result, in the form that the graph stores it."""
    if shapes.stored(expected.shape) == got.shape:
        return expected.reshape(got.shape)
    if fractal_nz.fits_blocks(expected.shape) and fractal_nz.blocked_shape(expected.shape) == got.shape:
        return sampling.to_blocks(expected)
    raise InvalidGraph(
        f"{label} has shape {list(got.shape)}, and the definition gives {list(expected.shape)}"
    )
