"""Runs a graph in NumPy, rounding each primitive to its declared dtype."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from expanders.ir import shapes
from expanders.ir.arrays import Array, Outcome, numpy_dtype, rounded
from expanders.ir.node import Node
from expanders.ir.primitives import Write
from expanders.ir.shapes import Shape
from expanders.support.errors import InvalidGraph, brief, explain
from expanders.vm import memory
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


def fit_inputs(graph: CompositeGraph, inputs: Sequence[Any]) -> list[Array]:
    """The arrays in the graph's dtypes. A cast that would change a number's kind is refused."""
    if len(inputs) != len(graph.inputs):
        raise InvalidGraph(f"the graph takes {len(graph.inputs)} input(s), got {len(inputs)}")
    arrays = []
    for node, given in zip(graph.inputs, inputs):
        array = np.asarray(given)
        array = array.reshape(shapes.stored(array.shape))
        if not shapes.compatible(array.shape, node.shape):
            raise InvalidGraph(
                f"input {brief(node.name)} must have shape {list(node.shape)}, got {list(array.shape)}"
            )
        if not _converts(array, node.dtype):
            raise InvalidGraph(f"input {brief(node.name)} must hold {node.dtype} values, got {array.dtype}")
        arrays.append(rounded(array, node.dtype))
    return arrays


def _converts(array: Array, dtype: str) -> bool:
    source = "f" if array.dtype == numpy_dtype("bfloat16") else array.dtype.kind
    target = numpy_dtype(dtype).kind
    if source not in "biufc" or (source == "c" and target != "c"):
        return False
    return target not in "biu" or bool(np.array_equal(rounded(array, dtype), array))


def execute(planned: Plan, inputs: Sequence[Array], computed_as: Mapping[str, str] | None = None) -> Outcome:
    """`computed_as` puts other dtypes in the place of declared ones."""
    graph, retype = planned.graph, (computed_as or {}).get
    values = {
        node: rounded(array, retype(node.dtype, node.dtype)) for node, array in zip(graph.inputs, inputs)
    }
    positions = {node: position for position, node in enumerate(graph.inputs)}
    writes = {}
    with np.errstate(all="ignore"):
        for index, step in enumerate(planned.steps):
            node = step.node
            try:
                operands = tuple(
                    values[each] if each in values else _constant(each, retype(each.dtype, each.dtype))
                    for each in node.operands
                )
                values[node] = _evaluate(step, operands, retype(node.dtype, node.dtype))
            except MemoryError:
                raise
            except Exception as error:
                raise InvalidGraph(
                    f"{node.op} failed: {explain(error)}", path=f"$.op_desc[{index}]"
                ) from error
            # Writes are held back, so that every read sees an input's value from before the op.
            if isinstance(node.primitive, Write) and node.operands[0] in positions:
                target = node.operands[0]
                written = np.broadcast_to(operands[1], operands[0].shape).copy()
                writes[positions[target]] = rounded(written, retype(target.dtype, target.dtype))
            for spent in step.last_uses:
                del values[spent]
    return Outcome([np.array(values[node]) for node in graph.outputs], dict(sorted(writes.items())))


def _constant(node: Node, dtype: str) -> Array:
    array = rounded(node.value, dtype)
    return array.reshape(node.shape) if array.ndim else np.broadcast_to(array, node.shape)


def _evaluate(step: Step, operands: tuple[Array, ...], dtype: str) -> Array:
    node = step.node
    assert node.primitive is not None
    # A Cast to a dtype that is being replaced must not round to it on the way.
    value = operands[0] if node.op == "Cast" and dtype != node.dtype else step.function(*operands)
    if isinstance(value, tuple):
        raise InvalidGraph("a primitive must give one array")
    result = _in_shape(rounded(value, dtype), step.shape)
    if node.primitive.hook is not None:
        node.primitive.hook(node, operands, result)
    return result


def _in_shape(array: Array, shape: Shape) -> Array:
    if array.shape != shape and shapes.without_units(array.shape) != shapes.without_units(shape):
        raise InvalidGraph(f"it gave shape {list(array.shape)}, not {list(shape)}")
    return array.reshape(shape)
