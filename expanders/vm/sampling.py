"""Seeded inputs: for an op, from its own domain; for a bare graph, from numbers that suit most graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node, TensorType
from expanders.ir.registry import domain_registry
from expanders.ir.shapes import Shape
from expanders.passes import fractal_nz
from expanders.vm.stand_ins import sized

Regime = Callable[[np.random.Generator, Shape], Any]

REGIMES: dict[str, Regime] = {
    "ordinary": lambda random, shape: 1.5 * random.standard_normal(shape),
    # Few distinct values, so that zeros, ties and kinks are hit.
    "tied": lambda random, shape: random.integers(-6, 7, shape) / 2,
    # Where exponentials saturate.
    "wide": lambda random, shape: 20 * random.standard_normal(shape),
    # Where squares overflow float16; with one sign, sums do too.
    "large": lambda random, shape: random.choice([-1, 1], shape) * random.uniform(300, 1000, shape),
    "large positive": lambda random, shape: random.uniform(300, 1000, shape),
    # Clear of the poles of Log, Sqrt and RealDiv.
    "positive": lambda random, shape: random.uniform(0.1, 1, shape),
}
# The float64 arrays alive at once while an input is drawn.
COPIES = 3


def _draw(random: np.random.Generator, regime: str, shape: Shape, dtype: str) -> Array:
    values = np.asarray(REGIMES[regime](random, shape))
    if dtype in dtypes.COMPLEXES:
        values = values + 1j * REGIMES[regime](random, shape)
    elif dtype == "bool":
        values = random.random(shape) < 0.5
    elif dtype in dtypes.INTEGERS:
        values = np.rint(2 * (np.abs(values) if dtype in dtypes.UNSIGNED else values))
    return _within(values, dtype)


def _within(values: Any, dtype: str) -> Array:
    """Rounded to the dtype, finite values staying finite."""
    values = np.asarray(values)
    if dtype in dtypes.FINITE_RANGE and values.dtype.kind == "f":
        lowest, highest = dtypes.FINITE_RANGE[dtype]
        values = np.where(np.isfinite(values), np.clip(values, float(lowest), float(highest)), values)
    return rounded(values, dtype)


def logical_shape(tensor: TensorType) -> Shape:
    return fractal_nz.logical_shape(tensor.shape) if fractal_nz.is_blocked(tensor) else tensor.shape


def for_call(call: Call, regime: str, seed: int) -> list[Array]:
    """Logical inputs from the op's domain."""
    random = np.random.default_rng([seed, list(REGIMES).index(regime)])
    arrays = [_draw(random, regime, logical_shape(tensor), tensor.dtype) for tensor in call.inputs]
    into_domain = domain_registry.get(call.cell.name)
    if into_domain is None:
        return arrays
    with np.errstate(all="ignore"):
        mapped = into_domain(*map(widest, arrays), **call.attrs)
    mapped = mapped if isinstance(mapped, (tuple, list)) else (mapped,)
    return [
        _within(new, tensor.dtype).reshape(old.shape) for new, old, tensor in zip(mapped, arrays, call.inputs)
    ]


def to_blocks(array: Array) -> Array:
    """A logical array as FRACTAL_NZ stores it."""
    *batch, column_blocks, row_blocks, rows, columns = fractal_nz.blocked_shape(array.shape)
    return np.moveaxis(array.reshape(*batch, row_blocks, rows, column_blocks, columns), -2, -4)


def as_stored(call: Call, arrays: Sequence[Array]) -> list[Array]:
    return [
        to_blocks(array) if fractal_nz.is_blocked(tensor) else array.reshape(shapes.stored(array.shape))
        for array, tensor in zip(arrays, call.inputs)
    ] + [rounded(np.zeros(shapes.stored(each.shape)), each.dtype) for each in call.attr_inputs]


def for_graph(graph: Graph, regime: str, seed: int) -> list[Array]:
    random = np.random.default_rng([seed, list(REGIMES).index(regime)])
    index_bounds = {
        _before_reshaping(node.operands[1]): sized(node.operands[0].shape)[node.attrs["axis"]]
        for node in graph.nodes
        if node.op == "Gather"
    }
    arrays = []
    for node in graph.inputs:
        if node.dtype in dtypes.INTEGERS and node in index_bounds:
            arrays.append(
                _within(random.integers(0, max(index_bounds[node], 1), sized(node.shape)) * 1.0, node.dtype)
            )
        else:
            arrays.append(_draw(random, regime, sized(node.shape), node.dtype))
    return arrays


def _before_reshaping(node: Node) -> Node:
    while node.op in ("Reshape", "Cast"):
        node = node.operands[0]
    return node
