"""Integer tensors of a dtype that the target lacks, carried in one that it has.

Each tensor's range is worked out from the graph's inputs, so a dtype is changed only where no value is.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import Any

from expanders import primitives as p
from expanders.ir import dtypes, shapes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.primitive import constant
from expanders.ir.rewrite import inline, rewrite
from expanders.ir.tensor import Tensor
from expanders.primitives.constants import Constant, array_of
from expanders.support.errors import Declined

Range = tuple[float, float]

_ANY: Range = (-inf, inf)
_SMALL: Range = (-100, 100)
# Each element of the result is one of an operand's, of the same dtype.
_CHOOSING = frozenset({p.Select, p.Maximum, p.Minimum, p.ReduceMax, p.ReduceMin, p.OneHot})
# These mean something else on floats, or do not take them.
_ONLY_ON_INTEGERS = frozenset({p.Div, p.Pow, p.Gather, p.ScatterAdd, p.OneHot})


def carried(graph: Graph, available: frozenset[str]) -> Graph:
    """The graph with no integer dtype but the available ones, unless its inputs or outputs have another."""
    lacking = dtypes.INTEGERS - available
    used = {each.dtype for node in graph.nodes for each in (node, *node.operands)} & lacking
    if not used or any(each.dtype in lacking for each in (*graph.inputs, *graph.outputs)):
        return graph
    carriers = {dtype: carrier for dtype in lacking if (carrier := _carrier(dtype, available))}
    return rewrite(graph, _Retyping(carriers))


def narrowed(graph: Graph) -> Graph:
    """A model with int32 for int64, in its inputs and outputs too. Only constants are known to fit."""
    rule = _Retyping({"int64": "int32"}, trusts=True)
    inputs = list(graph.inputs)
    for at, old in enumerate(graph.inputs):
        # An input's default is written as it was read, so such an input keeps its type.
        if old.dtype == "int64" and not old.notes.get("default"):
            new = inputs[at] = Tensor(old.shape, "int32", old.format)
            new.name, new.notes = old.name, old.notes
    with Builder() as builder:
        outputs = [rule.moved(each) for each in inline(graph, inputs, rule)[0]]
    return built(builder, inputs, outputs)


def exact_range(dtype: str) -> Range:
    """The run of whole numbers that the dtype holds."""
    if dtype in dtypes.FLOATS:
        return -(2 ** dtypes.SIGNIFICAND_BITS[dtype]), 2 ** dtypes.SIGNIFICAND_BITS[dtype]
    return (0, 1) if dtype == "bool" else dtypes.FINITE_RANGE[dtype]


def holds_range(dtype: str, values: Range) -> bool:
    lowest, highest = exact_range(dtype)
    return lowest <= values[0] and values[1] <= highest


def _carrier(dtype: str, available: frozenset[str]) -> str | None:
    """The narrowest signed dtype that holds all of this one, else the widest; a float if there is none."""
    choices = sorted(available & dtypes.SIGNED or available & dtypes.FLOATS, key=exact_range, reverse=True)
    wide_enough = [each for each in choices if holds_range(each, exact_range(dtype))]
    return next(iter(wide_enough or reversed(choices)), None)


class _Retyping:
    """The rule that gives each tensor its dtype's carrier.

    If it `trusts`, values that are not known are taken to be small, as indices are. What must still fit is
    each constant, each product on those terms, and what comes from an unsigned dtype.
    """

    def __init__(self, carriers: Mapping[str, str], trusts: bool = False) -> None:
        self._carriers, self._trusts = carriers, trusts
        self._ranges: dict[Tensor, Range] = {}

    def __call__(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor] | None:
        carriers, primitive = self._carriers, node.primitive
        values = (
            _range_of(node, list(map(self._range, node.operands))) if node.dtype in dtypes.INTEGERS else _ANY
        )
        wraps = node.dtype in dtypes.INTEGERS and not holds_range(node.dtype, values)
        if node.dtype in dtypes.INTEGERS and not wraps:
            self._ranges[node] = values
        if not any(each.dtype in carriers for each in (*node.results, *node.operands)):
            return None
        if primitive is Constant:
            return None  # Each use asks for the dtype that it needs.
        if not ((primitive.is_builtin or primitive.only_moves_data) and all(map(self._can_move, operands))):
            # It keeps its dtypes, for the target to take or refuse.
            kept = tuple(new.astype(old.dtype) for old, new in zip(node.operands, operands))
            results: Sequence[Tensor] = primitive.copy(node, kept).results
            return results
        carrier = carriers.get(node.dtype, node.dtype)
        if node.dtype in carriers and not self._fits(node, values, carrier):
            raise Declined(f"the target lacks {node.dtype}, and what {node.op} gives may not fit {carrier}")
        if any(carriers.get(each.dtype) in dtypes.FLOATS for each in (node, *node.operands)):
            from_float = primitive is p.Cast and node.operands[0].dtype in dtypes.FLOATS
            if primitive in _ONLY_ON_INTEGERS or from_float or wraps:
                raise Declined(f"{node.op} needs an integer dtype, and the target has none")
        for number in (node.value, node.attrs.get("pad_val")):
            if type(number) is int and node.dtype in carriers:
                _require_constants(node.dtype, carrier, (number, number))
        attrs = {**node.attrs, "dst_type": carrier} if "dst_type" in node.attrs else node.attrs
        operands = tuple(map(self.moved, operands))
        new: Tensor = (
            primitive(*operands, **attrs) if primitive.is_builtin else primitive.emit(operands, attrs)
        ).astype(carrier)
        if not (wraps and node.dtype in carriers) or self._trusts:
            return new
        lowest, highest = exact_range(node.dtype)
        return (new - lowest) % (highest - lowest + 1) + lowest

    def _range(self, tensor: Tensor) -> Range:
        if tensor.dtype not in dtypes.INTEGERS | dtypes.BOOLS:
            return _ANY
        if type(tensor.value) is int:
            return tensor.value, tensor.value
        if tensor.primitive is Constant and tensor.attrs["data"].is_cheap:
            return _range_in(tensor.attrs["data"])
        found = self._ranges.get(tensor) or exact_range(tensor.dtype)
        is_unknown = tensor.dtype in ("int32", "int64") and found[0] <= exact_range("int32")[0]
        return _SMALL if self._trusts and is_unknown else found

    def _fits(self, node: Tensor, values: Range, carrier: str) -> bool:
        if not self._trusts:
            return holds_range(carrier, self._range(node))
        from_unsigned = node.primitive is p.Cast and node.operands[0].dtype in dtypes.UNSIGNED
        return not (from_unsigned or node.primitive is p.Mul) or holds_range(carrier, values)

    def _can_move(self, tensor: Tensor) -> bool:
        if self._trusts or tensor.is_constant or tensor.primitive is Constant:
            return True
        return tensor.dtype not in self._carriers or holds_range(
            self._carriers[tensor.dtype], exact_range(tensor.dtype)
        )

    def moved(self, tensor: Tensor) -> Tensor:
        """A constant, or the result of a node that has kept its dtypes, in its carrier."""
        if (carrier := self._carriers.get(tensor.dtype)) is None:
            return tensor
        if tensor.primitive is Constant:
            return array_of(_converted(tensor.attrs["data"], carrier))
        if not tensor.is_constant:
            return tensor.astype(carrier)
        if type(tensor.value) is int:
            _require_constants(tensor.dtype, carrier, (tensor.value, tensor.value))
        return constant(tensor.value, carrier)


def _require_constants(dtype: str, carrier: str, values: Range) -> None:
    if not holds_range(carrier, values):
        raise Declined(f"the {dtype} constant {max(values, key=abs)} does not fit the target's {carrier}")


def _converted(data: Any, carrier: str) -> Any:
    from expanders.ir.arrays import Data

    if not holds_range(carrier, exact_range(data.dtype)):
        _require_constants(data.dtype, carrier, _range_in(data))
    return Data.of(data.read(), carrier) if data.is_cheap else Data(data.shape, carrier, lambda x: x, [data])


def _range_in(data: Any) -> Range:
    array = data.read()
    return int(array.min(initial=0)), int(array.max(initial=0))


def _range_of(node: Tensor, ranges: Sequence[Range]) -> Range:
    """Bounds on the true values, before they wrap around."""
    primitive = node.primitive
    if type(node.value) is int:
        return node.value, node.value
    if primitive is p.Iota:
        return 0, most_elements(node.shape)
    if primitive is p.Cast:
        # A float that is out of range has no defined cast.
        return exact_range(node.dtype) if ranges[0] == _ANY else ranges[0]
    if primitive in (p.Argmax, p.Argmin):
        return 0, min(most_elements(node.operands[0].shape), exact_range(node.dtype)[1])
    if not (ranges and (primitive.is_builtin or primitive.only_moves_data)):
        return exact_range(node.dtype)
    if primitive.only_moves_data or primitive in _CHOOSING:
        chosen = [each for x, each in zip(node.operands, ranges) if x.dtype == node.dtype]
        padding = [node.attrs["pad_val"]] if primitive is p.PadAkg else []
        return _hull(*padding, *[end for each in chosen for end in each])
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    if primitive is p.Add:
        return low + other_low, high + other_high
    if primitive is p.Sub:
        return low - other_high, high - other_low
    if primitive is p.Mul:
        return _hull(*[a * b for a in (low, high) for b in (other_low, other_high)])
    if primitive is p.Neg:
        return -high, -low
    if primitive is p.Abs:
        return 0, max(-low, high)
    if primitive in (p.ReduceSum, p.CumSum) and (count := most_elements(node.operands[0].shape)) < inf:
        return _hull(0, low * count, high * count)
    if primitive in (p.Div, p.FloorDiv, p.Mod, p.Sign):
        return _hull(0, low, high) if other_low >= 0 else _hull(low, high, -low, -high)
    return _hull(0, other_low, other_high) if primitive is p.FloorMod else _ANY


def _hull(*values: Any) -> Range:
    return min(values), max(values)


def most_elements(shape: shapes.Shape) -> float:
    return int(prod(shape)) if shapes.is_static(shape) else inf
