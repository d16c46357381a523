"""Whether two graphs compute the same function."""

from __future__ import annotations

from collections.abc import Iterator

from expanders.expansion.call import Call
from expanders.ir import dtypes
from expanders.ir.arrays import Array, widest
from expanders.ir.graph import Graph
from expanders.verify import samples, stand_ins, tolerances
from expanders.verify.verification import labelled
from expanders.vm import definitions, memory
from expanders.vm.interpreter import execute
from expanders.vm.planning import plan

_TRIALS = 3
_COPIES = 8


def first_difference(a: Graph, b: Graph, call: Call | None, seed: int, max_memory: int) -> str | None:
    """Where two graphs with one interface part, if they do. With a call, inputs come from its op's domain."""
    if call:
        call = stand_ins.with_known_sizes(call)
    input_shapes = stand_ins.input_shapes(call or a)
    plans = plan(a, input_shapes), plan(b, input_shapes)
    boundary = memory.as_doubles([*input_shapes, *plans[0].output_shapes, *plans[1].output_shapes])
    # Computing in float64 makes a float16 graph four times as large.
    memory.require(4 * max(each.peak_bytes for each in plans) + _COPIES * boundary, max_memory)
    exact = _as_exact(a)
    for regime, inputs, meaningless in _trials(a, call, seed):
        first, second = (labelled(call, each.graph, execute(each, inputs, exact)) for each in plans)
        if first.keys() != second.keys():
            return f"only one of them has a {min(first.keys() ^ second.keys())}"
        for position, (label, (node, expected)) in enumerate(first.items()):
            got = second[label][1]
            if position in meaningless or got is None or expected is None:
                continue
            if got.shape != expected.shape:
                return f"{label} has shapes {list(expected.shape)} and {list(got.shape)}"
            expected = widest(expected)
            worst = tolerances.worst(got, expected, node.dtype, tolerances.allowance(expected, node.dtype))
            if not worst.is_right:
                values = f"{worst.want:.9g} and {worst.got:.9g}"
                return f"{label} at {list(worst.position)} is {values}, on {regime} inputs"
    return None


def _as_exact(graph: Graph) -> dict[str, str]:
    """Rounding to the interface's own precision is no difference; rounding to less is one."""
    interface = {dtypes.PART.get(node.dtype, node.dtype) for node in (*graph.inputs, *graph.outputs)}
    bits = min((dtypes.SIGNIFICAND_BITS[dtype] for dtype in interface & dtypes.FLOATS), default=0)
    exact = {dtype: "float64" for dtype in dtypes.FLOATS if dtypes.SIGNIFICAND_BITS[dtype] >= bits}
    return {**exact, "complex64": "complex128"} if "float32" in exact else exact


def _trials(graph: Graph, call: Call | None, seed: int) -> Iterator[tuple[str, list[Array], set[int]]]:
    """A regime, inputs from it, and the outputs that have no meaning."""
    meaningless: set[int] | None = None
    for regime in ("ordinary", "tied") if call else ("positive", "ordinary", "tied"):
        for trial in range(seed, seed + _TRIALS):
            if call is None:
                yield regime, samples.for_graph(graph, regime, trial), set()
                continue
            inputs = samples.for_call(call, regime, trial)
            if meaningless is None:
                meaningless = _meaningless_outputs(call, inputs)
            yield regime, samples.as_stored(call, inputs), meaningless


def _meaningless_outputs(call: Call, inputs: list[Array]) -> set[int]:
    try:
        outputs = definitions.evaluate(call, inputs).outputs
    except definitions.NoDefinition:
        return set()
    # Noise has no value to verify, but two graphs with one seed still draw the same.
    return {position for position, value in enumerate(outputs) if value is None and len(outputs) > 1}
