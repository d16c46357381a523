"""Constant folding: what depends only on constants and sizes is worked out before the graph runs."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from math import inf, prod
from typing import Any, Callable

import numpy as np

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Array, Data
from expanders.ir.graph import Graph
from expanders.ir.node import Node
from expanders.ir.primitive import Primitive
from expanders.ir.rewrite import rewrite
from expanders.ir.tensor import Tensor, full
from expanders.ir.whole import WholeOp
from expanders.primitives.constants import Assume, Constant, Introduce, Sizes, array_of, literal_of
from expanders.support.errors import ExpanderError, InvalidGraph

# A result may have as many elements as its operands together, or this many: a mask of 128 by 128.
MAX_GROWTH = 2**14
# Sizes are followed through arrays no longer than a shape's pads.
MAX_SYMBOLIC = 2 * shapes.MAX_RANK
_LONGEST_EXPRESSION = 200
_INDICES = frozenset({"int32", "int64", "bool"})


def fold(graph: Graph, is_lowered: bool = False, keeping_weights: Collection[object] = ()) -> Graph:
    """Also drops the steps that change nothing, and those on tensors with no elements.

    In a graph that has been lowered, no step is put in that the target might not take. Steps whose
    origin is in `keeping_weights` go on reading the weights as they are stored.
    """
    known: dict[Tensor, Data | None] = {}

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
        primitive = node.primitive
        if isinstance(primitive, WholeOp) or node.further_results:
            return None
        values = [known.get(each) or _of_literal(each) for each in node.operands]
        reads_a_weight = node.origin in keeping_weights and any(each and each.name for each in values)
        data = known[node] = _folded(node, values) if all(values) and not reads_a_weight else None
        # A repeated number is smaller as it is, and rules know its value.
        if data is None or primitive in (Constant, Sizes, p.BroadcastTo) or node.value is not None:
            return _simplified(node, operands) if not is_lowered else None
        if is_lowered:
            return None if data.is_symbolic else array_of(_merged(data))
        if not data.size:
            return full(node.shape, 0, node.dtype)
        return array_of(data) if data.is_symbolic else _constant_of(data)

    return rewrite(graph, rule)


def _merged(data: Data) -> Data:
    """Small results are one constant where they are equal."""
    return Data.of(data.read(), data.dtype) if data.is_cheap and not data.name else data


def _constant_of(data: Data) -> Tensor:
    data = _merged(data)
    is_number = not data.shape and data.is_cheap and data.dtype in dtypes.REALS and np.isfinite(data.read())
    literal = literal_of(data) if is_number else None
    return array_of(data) if literal is None else literal


def results_of(graph: Graph, inputs: Sequence[Data | None]) -> list[Data | None]:
    """What can be told of the outputs, from what is known of the inputs."""
    known = dict(zip(graph.inputs, inputs))
    for node in graph.nodes:
        _evaluate(node, known)
    return [known.get(each) or _of_literal(each) for each in graph.outputs]


def data_of(tensor: Tensor) -> Data | None:
    """What can be told of a tensor in the graph being built."""
    known: dict[Tensor, Data | None] = {}
    pending = [tensor]
    while pending:
        node = pending[-1]
        if node.primitive is None or node in known:
            known.setdefault(pending.pop(), _of_literal(node))
        elif waiting := [each for each in node.operands if each not in known]:
            pending += waiting
        else:
            _evaluate(pending.pop(), known)
    return known[tensor]


def _evaluate(node: Tensor, known: dict[Tensor, Data | None]) -> None:
    values = [known.get(each) or _of_literal(each) for each in node.operands]
    if isinstance(node.primitive, WholeOp):
        body = node.primitive.body_to_fold() if could_fold(node.results, values) else None
        known.update(zip(node.results, results_of(body, values) if body else [None] * len(node.results)))
    else:
        known[node] = _folded(node, values)


def could_fold(results: Sequence[Any], operands: Sequence[Data | None]) -> bool:
    """With an operand that is not known, only sizes can be."""
    return all(operands) or any(map(_may_hold_sizes, results))


def _may_hold_sizes(tensor: Any) -> bool:
    return tensor.dtype in _INDICES and shapes.is_static(tensor.shape) and prod(tensor.shape) <= MAX_SYMBOLIC


def cheap_data(x: Node) -> Data | None:
    """The elements of a literal, or of an array constant that is cheap to read. Nothing is folded."""
    if x.primitive is Constant:
        return x.attrs["data"] if x.attrs["data"].is_cheap else None
    return _of_literal(x)


def _of_literal(tensor: Node) -> Data | None:
    return Data.of(tensor.value, tensor.dtype) if tensor.is_constant else None


def _folded(node: Tensor, operands: Sequence[Data | None]) -> Data | None:
    primitive = node.primitive
    if primitive in (Constant, Sizes):
        data: Data = node.attrs["data"]
        return data
    if primitive in (Assume, Introduce):
        return operands[0]
    has_kernel = primitive.is_builtin or primitive.own_compute is not None
    if not (has_kernel and primitive.is_repeatable and shapes.is_static(node.shape)):
        return None
    if isinstance(node.attrs.get("value"), sizes.Size):
        is_index = _may_hold_sizes(node) and node.dtype != "bool"
        return Data.of(np.full(node.shape, node.attrs["value"], object), node.dtype) if is_index else None
    stated = [size for each in node.attrs.values() for size in (each if type(each) is tuple else (each,))]
    if any(isinstance(size, sizes.Size) for size in stated):
        return None
    numeric = [each for each in operands if each and not each.is_symbolic]
    if len(numeric) < len(operands):
        return _of_sizes(node, operands) if any(operands) and _may_hold_sizes(node) else None
    if any(each.cost == inf for each in numeric):
        return None
    if prod(node.shape) > max(MAX_GROWTH, sum(each.size for each in numeric)) and not primitive.always_folds:
        return None
    if not all(each.size for each in numeric) and primitive is not p.Concat:
        return None
    kernel = primitive.with_attrs(node.attrs).compute

    def compute(*arrays: Array) -> Any:
        # Kernels take a scalar as the wire has it.
        stored = [each.reshape(shapes.stored(each.shape)) for each in arrays]
        try:
            return kernel(*arrays if primitive.only_moves_data else stored)
        except (IndexError, ValueError) as error:
            raise InvalidGraph(f"a {node.op} of constants cannot be computed: {error}") from None

    return Data(node.shape, node.dtype, compute, numeric)


def _compared(holds: Callable[[float], bool]) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any) -> bool | None:
        low, high = sizes.bounds(a - b)
        answers = {holds(low), holds(high), *([holds(0)] if low <= 0 <= high else [])}
        return answers.pop() if len(answers) == 1 else None

    return compare


def _unless_negative(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*values) if all(sizes.bounds(each)[0] >= 0 for each in values) else None


_ON_SIZES: dict[Any, Callable[..., Any]] = {
    p.Add: operator.add,
    p.Sub: operator.sub,
    p.Mul: operator.mul,
    p.Neg: operator.neg,
    p.FloorDiv: operator.floordiv,
    p.FloorMod: operator.mod,
    p.Div: _unless_negative(operator.floordiv),
    p.Mod: _unless_negative(operator.mod),
    p.Abs: _unless_negative(lambda size: size),
    p.Maximum: sizes.maximum,
    p.Minimum: sizes.minimum,
    p.Equal: _compared(lambda gap: gap == 0),
    p.NotEqual: _compared(lambda gap: gap != 0),
    p.Less: _compared(lambda gap: gap < 0),
    p.LessEqual: _compared(lambda gap: gap <= 0),
    p.Greater: _compared(lambda gap: gap > 0),
    p.GreaterEqual: _compared(lambda gap: gap >= 0),
    p.LogicalNot: operator.not_,
    p.LogicalAnd: operator.and_,
    p.LogicalOr: operator.or_,
}


def _of_sizes(node: Tensor, operands: Sequence[Data | None]) -> Data | None:
    """A step of shape arithmetic, some of whose elements are sizes or are not known."""
    arrays = []
    for tensor, data in zip(node.operands, operands):
        if data and data.is_cheap and tensor.dtype in _INDICES:
            arrays.append(data.read().astype(object))
        elif _may_hold_sizes(tensor):
            arrays.append(np.full(tensor.shape, None, object))
        else:
            return None
    try:
        elements = np.asarray(_applied_to_sizes(node, arrays), object).reshape(node.shape)
        elements = np.array([_bounded(each) for each in elements.flat], object).reshape(node.shape)
        return Data.of(elements, node.dtype) if any(each is not None for each in elements.flat) else None
    except (ArithmeticError, ExpanderError, LookupError, TypeError, ValueError):
        # NumPy has asked a size, or a None, for its number.
        return None


def _applied_to_sizes(node: Tensor, arrays: Sequence[Array]) -> Any:
    primitive = node.primitive
    if primitive.only_moves_data:
        return primitive.with_attrs(node.attrs).compute(*arrays)
    if primitive is p.Cast and "bool" not in (node.dtype, node.operands[0].dtype):
        return arrays[0]
    if primitive in (p.ReduceProd, p.ReduceSum) and len(node.operands[0].shape) == 1:
        return (prod if primitive is p.ReduceProd else sum)(arrays[0].tolist())

    def element(*values: Any) -> Any:
        if primitive is p.Select:
            return None if values[0] is None else values[1 if values[0] else 2]
        return None if any(each is None for each in values) else _ON_SIZES[primitive](*values)

    return np.frompyfunc(element, len(arrays), 1)(*arrays)


def _bounded(element: Any) -> Any:
    return None if isinstance(element, sizes.Size) and len(str(element)) > _LONGEST_EXPRESSION else element


def _is_empty(tensor: Tensor) -> bool:
    return any(type(size) is int and not size for size in tensor.shape)


def _of_nothing(node: Tensor) -> Any:
    """What a primitive gives where it takes in no element."""
    lowest, highest = (
        (-inf, inf) if node.dtype in dtypes.FLOATS else dtypes.FINITE_RANGE.get(node.dtype, (0, 1))
    )
    neutral = {p.ReduceProd: 1, p.ReduceMax: lowest, p.ReduceMin: highest}
    return node.attrs.get("pad_val", neutral.get(node.primitive, 0))


_IDENTITY = {p.Mul: 1, p.Add: 0}


def _simplified(node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
    primitive: Primitive = node.primitive
    if not primitive.is_builtin:
        # Inlining has brought together nodes that were made apart.
        simpler = (rule(*operands, **node.attrs) for rule in primitive.simplifications)
        return next((each for each in simpler if each is not None), None)
    if _is_empty(node):
        return None if node.value is not None else full(node.shape, 0, node.dtype)
    if any(map(_is_empty, operands)):
        if primitive is p.Concat:
            return p.Concat(*[each for each in operands if not _is_empty(each)], **node.attrs)
        return operands[0] if primitive is p.ScatterAdd else full(node.shape, _of_nothing(node), node.dtype)
    if primitive in _IDENTITY:
        for x, other in (operands, operands[::-1]):
            if other.value == _IDENTITY[primitive] and shapes.same(x.shape, node.shape):
                return x
    if primitive is p.Transpose and operands[0].primitive is p.Transpose:
        (x,), first = operands[0].operands, operands[0].attrs["perm"]
        return x.transpose([first[axis] for axis in node.attrs["perm"]])
    if (
        primitive in (p.Reshape, p.Cast)
        and operands[0].primitive is primitive
        and shapes.is_static(node.shape)
    ):
        merged: Tensor = primitive(*operands, **node.attrs)
        return merged
    return None


def weights_as_inputs(graph: Graph) -> Graph:
    """Each array constant becomes a further input, with its data among its `notes`."""
    weights: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if node.primitive is Constant:
            weight = weights[node] = Tensor(node.shape, node.dtype)
            weight.name, weight.notes = node.attrs["data"].name or node.name, node.attrs
    result = rewrite(graph, lambda node, operands: weights.get(node))
    result.inputs = [*graph.inputs, *weights.values()]
    return result
