"""Seeded inputs: for an op, from its own domain; for a graph, from those of its nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from expanders.expansion.call import Call
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.shapes import Shape
from expanders.verify import stand_ins
from expanders.vm import definitions
from expanders.vm.definitions import FusedStep
from expanders.vm.planning import Plan, Step, plan

Kind = Callable[[np.random.Generator, Shape], Any]

KINDS: dict[str, Kind] = {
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
    # Where 1 + x loses x, and where an epsilon counts.
    "small": lambda random, shape: 1e-3 * random.standard_normal(shape),
    "tiny": lambda random, shape: 1e-8 * random.standard_normal(shape),
    # Ordinary, but for an op's first input, whose rows have no variance.
    "constant": lambda random, shape: 1.5 * random.standard_normal(shape),
    # For single primitives: where a maximum that starts from 0 is wrong, and where a NaN may be dropped.
    "negative": lambda random, shape: random.uniform(-2, -0.1, shape),
    "non-finite": lambda random, shape: random.choice(
        [np.nan, np.inf, -np.inf, -np.inf, -1.5, 0.5, 2], shape
    ),
}
# Beside and between some given numbers, where a threshold may be.
NEAR_CONSTANTS = "near-constant"
OF_AN_OP = ("ordinary", "tied", "small", "tiny", "wide", "large", "large positive", "constant")
MODERATE = ("ordinary", "tied")
# The float64 arrays alive at once while an input is drawn.
COPIES = 3
# Larger constants stand for infinity.
_HUGE = 1e30
# Of one tensor. A limit keeps a chain of Concats linear.
_MOST_ORIGINS = 64


def constants_of(graph: Graph) -> set[float]:
    """The sizes of the numbers among a graph's operands and attrs."""
    values = [x.value for node in graph.nodes for x in node.operands if x.is_constant]
    values += [value for node in graph.nodes for value in node.attrs.values()]
    return {abs(each) for each in values if type(each) in (int, float) and abs(each) < _HUGE}


def _near(constants: Sequence[float], random: np.random.Generator, shape: Shape) -> Array:
    known = np.sort(constants or [1])
    middles = (known[1:] + known[:-1]) / 2
    choices = np.concatenate([known * 0.99, known * 1.01, known * 0.9999, known * 1.0001, middles])
    # Not on a constant itself, which two graphs may hold to different precisions.
    jitter = random.uniform(1 - 1e-5, 1 + 1e-5, shape)
    return np.asarray(random.choice([-1, 1], shape) * random.choice(choices, shape) * jitter)


def _generator(kind: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, [*KINDS, NEAR_CONSTANTS].index(kind)])


def draw(
    random: np.random.Generator, kind: str, shape: Shape, dtype: str, constants: Sequence[float] = ()
) -> Array:
    numbers = partial(_near, constants) if kind == NEAR_CONSTANTS else KINDS[kind]
    values = np.asarray(numbers(random, shape))
    if dtype in dtypes.COMPLEXES:
        values = values + 1j * numbers(random, shape)
    elif dtype == "bool":
        values = random.random(shape) < 0.5
    elif dtype in dtypes.INTEGERS:
        values = np.rint(2 * (np.abs(values) if dtype in dtypes.UNSIGNED else values))
    return within(values, dtype)


def within(values: Any, dtype: str) -> Array:
    """Rounded to the dtype, finite values staying finite."""
    values = widest(values)
    if dtype in dtypes.FINITE_RANGE and values.dtype.kind == "f":
        lowest, highest = dtypes.FINITE_RANGE[dtype]
        values = np.where(np.isfinite(values), np.clip(values, float(lowest), float(highest)), values)
    return rounded(values, dtype)


def of_types(
    types: Sequence[tuple[Shape, str]], kind: str, seed: int, constants: Sequence[float] = ()
) -> list[Array]:
    """An array for each shape and dtype."""
    random = _generator(kind, seed)
    arrays = [draw(random, kind, shape, dtype, constants) for shape, dtype in types]
    if kind == "constant" and arrays and types[0][1] in dtypes.FLOATS:
        arrays[0] = within(_constant_rows(random, arrays[0].shape, seed), types[0][1])
    return arrays


def for_call(call: Call, kind: str, seed: int, constants: Sequence[float] = ()) -> list[Array]:
    """Logical inputs from the op's domain."""
    types = [(definitions.logical_shape(tensor), tensor.dtype) for tensor in call.inputs]
    arrays = definitions.into_domain(call, of_types(types, kind, seed, constants))
    return [within(x, tensor.dtype) for x, tensor in zip(arrays, call.inputs)]


def _constant_rows(random: np.random.Generator, shape: Shape, seed: int) -> Array:
    """Successive seeds hold constant every axis, the last, all but the first, and all but the second."""
    varying = [(), range(len(shape) - 1), range(len(shape) - 1)[:1], range(len(shape) - 1)[1:2]][seed % 4]
    # Just under a power of 2, the mean of equal numbers is most often rounded to another. They are
    # float32's, so that the definition's sums in float64 are exact.
    values = random.uniform(100, 128, [size if axis in varying else 1 for axis, size in enumerate(shape)])
    return np.broadcast_to(widest(rounded(values if seed else 100.2, "float32")), shape)


def as_stored(call: Call, arrays: Sequence[Array]) -> list[Array]:
    stored = [definitions.stored(array, tensor.shape) for array, tensor in zip(arrays, call.inputs)]
    return stored + [rounded(np.zeros(shapes.stored(each.shape)), each.dtype) for each in call.attr_inputs]


def for_graph(graph: Graph, kind: str, seed: int) -> list[Array]:
    return for_plan(plan(graph, stand_ins.input_shapes(graph)), kind, seed)


def for_plan(planned: Plan, kind: str, seed: int, constants: Sequence[float] = ()) -> list[Array]:
    """Inputs within the domain of each node that they reach, directly or by being moved about."""
    random, inputs = _generator(kind, seed), planned.graph.inputs
    shape_of: dict[Node, Shape] = dict(zip(inputs, planned.input_shapes))
    arrays = {node: draw(random, kind, shape, node.dtype, constants) for node, shape in shape_of.items()}
    origins: dict[Node, list[Node]] = {node: [node] for node in inputs}

    def stand_in(operand: Node) -> Array:
        if operand.is_constant:
            return np.resize(rounded(operand.value, operand.dtype), operand.shape)
        if origins.get(operand):
            return within(np.resize(arrays[origins[operand][0]], shape_of[operand]), operand.dtype)
        return draw(random, kind, shape_of[operand], operand.dtype)

    for step in planned.steps:
        node = step.node
        shape_of.update(zip(node.results, step.shapes))
        if any(origins.get(operand) for operand in node.operands) and (mapping := _domain(step)):
            before = list(map(stand_in, node.operands))
            for operand, old, new in zip(node.operands, before, mapping(before)):
                for origin in (
                    ()
                    if np.array_equal(widest(old), widest(new), equal_nan=True)
                    else origins.get(operand, ())
                ):
                    arrays[origin] = within(np.resize(new, shape_of[origin]), origin.dtype)
        if _moves_data(step):
            moved = node.operands if node.op == "Concat" else node.operands[:1]
            found = [origin for operand in moved for origin in origins.get(operand, ())][:_MOST_ORIGINS]
            origins.update(dict.fromkeys(node.results, found))
    return [arrays[node] for node in inputs]


def _moves_data(step: Step) -> bool:
    if isinstance(step.function, FusedStep):
        return step.function.only_moves_data
    return step.node.primitive.only_moves_data or step.node.op == "Cast"


def _domain(step: Step) -> Callable[[list[Array]], list[Array]] | None:
    node, function = step.node, step.function
    if isinstance(function, FusedStep):
        call = function.call
        return lambda xs: as_stored(call, definitions.into_domain(call, definitions.logical_inputs(call, xs)))
    if domain := node.primitive.domain:
        return lambda xs: list(domain(np, *xs, **node.attrs))
    return None


def smallest_normal(dtype: str) -> float:
    """bfloat16 has float32's exponents."""
    return float(np.finfo("float32" if dtype == "bfloat16" else dtype).smallest_normal)


def edge_values(dtype: str) -> Array:
    """The ends of a real dtype's range, zero, ties and so on. No subnormals, which a back end may flush."""
    if dtype == "bool":
        return np.array([False, True])
    lowest, highest = dtypes.FINITE_RANGE[dtype]
    if dtype in dtypes.INTEGERS:
        # Past 2^24 and 2^53, an integer that goes through a float is changed.
        sizes = [0, 1, 2, 3, 7, 100, 2**11 + 1, 2**24 + 1, 2**53 + 1, highest]
        whole = {lowest, *sizes, *[-each for each in sizes]}
        return np.array(sorted(each for each in whole if lowest <= each <= highest), dtype)
    sizes = [smallest_normal(dtype), 0.1, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 100.5, highest / 3, highest, np.inf]
    return rounded([np.nan, 0, *sizes, *np.negative(sizes)], dtype)
