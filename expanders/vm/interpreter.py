"""Runs a graph in NumPy, rounding each primitive to its declared dtype."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable

import numpy as np

from expanders.ir import shapes
from expanders.ir.arrays import Array, Outcome, numpy_dtype, rounded
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.ir.signature import group_dtypes, match_operands
from expanders.ir.sizes import Size
from expanders.primitives.writes import WRITES
from expanders.support.errors import ExpanderError, InvalidGraph, brief, explain
from expanders.vm import memory
from expanders.vm.definitions import FusedStep
from expanders.vm.planning import Plan, Step, plan
from expanders.wire.document import Json
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load


def run(
    graph: CompositeGraph | Json, inputs: Sequence[Any], *, max_memory: int = memory.DEFAULT_LIMIT
) -> Outcome:
    """Runs a graph, or its JSON values, on one array per input. The arrays given are never changed."""
    loaded = load(graph.dump() if isinstance(graph, CompositeGraph) else graph)
    arrays = fit_inputs(loaded, inputs)
    planned = plan(loaded, [array.shape for array in arrays])
    memory.require(planned.peak_bytes, max_memory)
    return execute(planned, arrays)


def fit_inputs(graph: Graph, inputs: Sequence[Any]) -> list[Array]:
    """The arrays in the graph's dtypes. A cast that would change a number's kind is refused."""
    if len(inputs) != len(graph.inputs):
        raise InvalidGraph(f"the graph takes {len(graph.inputs)} input(s), got {len(inputs)}")
    arrays = []
    named: dict[str, int] = {}
    for node, given in zip(graph.inputs, inputs):
        array = np.asarray(given)
        array = array.reshape(shapes.stored(array.shape))
        if not shapes.compatible(array.shape, node.shape):
            raise InvalidGraph(
                f"input {brief(node.name)} must have shape {list(node.shape)}, got {list(array.shape)}"
            )
        for size, number in zip(node.shape, array.shape):
            if isinstance(size, Size) and size.label and named.setdefault(size.label, number) != number:
                raise InvalidGraph(
                    f"input {brief(node.name)} must have shape {list(node.shape)}, where {size} is "
                    f"{named[size.label]}, got {list(array.shape)}"
                )
        if not converts(array, node.dtype):
            raise InvalidGraph(f"input {brief(node.name)} must hold {node.dtype} values, got {array.dtype}")
        arrays.append(rounded(array, node.dtype))
    return arrays


def converts(array: Array, dtype: str) -> bool:
    source = "f" if array.dtype == numpy_dtype("bfloat16") else array.dtype.kind
    target = numpy_dtype(dtype).kind
    if source not in "biufc" or (source == "c" and target != "c"):
        return False
    return target not in "biu" or bool(np.array_equal(rounded(array, dtype), array))


def execute(
    planned: Plan,
    inputs: Sequence[Array],
    computed_as: Mapping[str, str] | None = None,
    observe: Callable[[Node, Array], Array] | None = None,
) -> Outcome:
    """`computed_as` puts other dtypes in the place of declared ones. `observe` may replace each result."""
    graph = planned.graph

    def dtype_of(node: Node) -> str:
        return computed_as.get(node.dtype, node.dtype) if computed_as else node.dtype

    values: dict[Node, Array] = {node: rounded(x, dtype_of(node)) for node, x in zip(graph.inputs, inputs)}
    positions: dict[Node, int] = {node: position for position, node in enumerate(graph.inputs)}
    # Later nodes see what a fused node has written. A primitive's write is held back, as a reply's must be,
    # and only a fused node that writes the same input starts from it.
    writes: dict[Node, Array] = {}
    with np.errstate(all="ignore"):
        for index, step in enumerate(planned.steps):
            node, function = step.node, step.function
            try:
                operands = [values[x] if x in values else _constant(x, dtype_of(x)) for x in node.operands]
                if isinstance(function, FusedStep):
                    for at in function.written:
                        operands[at] = writes.get(node.operands[at], operands[at])
                    results, written = function(*operands)
                    for at, value in written.items():
                        target = node.operands[at]
                        values[target] = writes[target] = rounded(value, dtype_of(target))
                else:
                    results = _evaluate(step, operands, dtype_of(node))
                for result, value, shape in zip(node.results, results, step.shapes):
                    array = _in_shape(rounded(value, dtype_of(result)), shape)
                    values[result] = observe(result, array) if observe else array
                if node.primitive.hook is not None:
                    node.primitive.hook(node, tuple(operands), values[node])
            except MemoryError:
                raise
            except Exception as error:
                raise InvalidGraph(_failure(node, error), path=f"$.op_desc[{index}]") from error
            if node.primitive in WRITES:
                value = np.broadcast_to(operands[1], operands[0].shape).copy()
                writes[node.operands[0]] = rounded(value, dtype_of(node.operands[0]))
            for spent in step.last_uses:
                del values[spent]
    changed = sorted((positions[target], target) for target in writes if target in positions)
    return Outcome([np.array(values[node]) for node in graph.outputs], {at: writes[x] for at, x in changed})


def _failure(node: Node, error: Exception) -> str:
    """Other producers are loose about dtypes, so the signature is only asked once NumPy has objected."""
    if isinstance(error, TypeError):
        try:
            group_dtypes(node.op, match_operands(node.op, node.primitive.signatures, node.operands))
        except ExpanderError as cause:
            return cause.reason
    return f"{node.op} failed: {explain(error)}"


def _constant(node: Node, dtype: str) -> Array:
    array = rounded(node.value, dtype)
    return array.reshape(node.shape) if array.ndim else np.broadcast_to(array, node.shape)


def _evaluate(step: Step, operands: Sequence[Array], dtype: str) -> Sequence[Any]:
    node = step.node
    # A Cast to a dtype that is being replaced must not round to it on the way.
    value = operands[0] if node.op == "Cast" and dtype != node.dtype else step.function(*operands)
    results = value if isinstance(value, tuple) else (value,)
    if len(results) != len(node.results) or (isinstance(value, tuple) and not node.further_results):
        raise InvalidGraph("a primitive must give one array for each result")
    return results


def _in_shape(array: Array, shape: Shape) -> Array:
    if array.shape != shape and shapes.without_units(array.shape) != shapes.without_units(shape):
        raise InvalidGraph(f"it gave shape {list(array.shape)}, not {list(shape)}")
    return array.reshape(shape)
