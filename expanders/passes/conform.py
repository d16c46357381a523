"""A loaded node, checked as a traced one is. Other producers are looser about types than a reply may be."""

from __future__ import annotations

import math
from collections.abc import Sequence

from expanders import primitives as p
from expanders.ir import dtypes, shapes
from expanders.ir.primitive import Undeclared, constant
from expanders.ir.signature import Access, group_dtypes, match_operands
from expanders.ir.tensor import Tensor, full
from expanders.primitives.products import PRODUCTS
from expanders.primitives.writes import WRITES
from expanders.support.errors import Declined, InvalidGraph, brief

# A reply's constants are single numbers, so an array costs a few nodes for each element.
MAX_ARRAY_CONSTANT = 1024


def checked(
    node: Tensor, operands: Sequence[Tensor], precision: str | None = None
) -> Tensor | Sequence[Tensor]:
    """The node on these operands, unsimplified, with the casts that make its declared type true."""
    primitive, attrs = node.primitive, node.attrs
    broadcasts = primitive.elementwise or primitive is p.BroadcastTo or primitive in WRITES
    operands = [in_primitives(each, as_scalar=broadcasts or not primitive.is_builtin) for each in operands]
    if isinstance(primitive, Undeclared):
        results: Sequence[Tensor] = primitive.copy(node, tuple(operands)).results
        return results
    is_unstated = primitive in PRODUCTS and node.origin and "dst_type" not in node.notes
    if is_unstated and node.dtype in dtypes.HALVES and node.dtype != precision:
        attrs = {**attrs, "dst_type": "float32"}
    operands = _in_one_dtype(node, operands)
    group_dtypes(node.op, match_operands(node.op, primitive.signatures, operands))
    new = primitive.emit(tuple(operands), attrs)
    if node.value is not None:
        new.value = node.value
    new.notes = new.notes or node.notes
    if new.shape == node.shape and new.primitive is node.primitive and not new.name:
        new.format = node.format
    return as_declared(new, node)


def _in_one_dtype(node: Tensor, operands: Sequence[Tensor]) -> list[Tensor]:
    """A condition may be declared a float, and a constant need not have the dtype of the tensor beside it."""
    pairs = match_operands(node.op, node.primitive.signatures, operands)
    group = [x for signature, x in pairs if signature.dtype_group is not None]
    usual = next((x.dtype for x in group if not x.is_constant), group[0].dtype if group else "")
    if any(x.dtype != usual and not (x.is_constant and _is_exactly(usual, x.value)) for x in group):
        mixed = {x.dtype for x in group}
        is_write = any(signature.access is Access.WRITE for signature, _ in pairs)
        if mixed <= dtypes.FLOATS and not is_write:
            usual = "float64" if "float64" in mixed else "float32"
        elif not mixed <= dtypes.FLOATS:
            return list(operands)
    return [
        x.astype("bool")
        if signature.dtypes == dtypes.BOOLS
        else x
        if signature.dtype_group is None
        else x.astype(usual)
        for signature, x in pairs
    ]


def _is_exactly(dtype: str, value: float) -> bool:
    return dtypes.half_holds(dtype, value) if dtype in dtypes.HALVES else dtypes.holds(dtype, value)


def as_declared(new: Tensor, declared: Tensor) -> Tensor:
    """Some producers drop or add axes of size 1, which moves no element."""
    fits = len(new.shape) == len(declared.shape) and shapes.compatible(new.shape, declared.shape)
    if fits and shapes.UNKNOWN in new.shape:
        shapes.unify(new.shape, declared.shape)
    elif not fits and shapes.UNKNOWN_RANK not in (new.shape, declared.shape):
        if not shapes.compatible(shapes.without_units(new.shape), shapes.without_units(declared.shape)):
            raise InvalidGraph(f"it gives shape {list(new.shape)}, but declares {list(declared.shape)}")
        sizes = iter(shapes.without_units(new.shape))
        new = new.reshape([1 if size == 1 else next(sizes, size) for size in declared.shape])
    return new.astype(declared.dtype)


def in_primitives(operand: Tensor, as_scalar: bool = False) -> Tensor:
    """A loaded constant, which may have any shape and a list for its value, in a reply's terms."""
    if not (operand.is_constant and operand.shape):
        return operand
    shape, dtype = operand.shape, operand.dtype
    values = [
        _in(dtype, each) for each in (operand.value if isinstance(operand.value, list) else [operand.value])
    ]
    fills = not isinstance(operand.value, list) or (
        shapes.is_static(shape) and len(values) == math.prod(shape)
    )
    if not (fills and values):
        raise InvalidGraph(f"constant {brief(operand.name)} must fill its shape {list(shape)}")
    if len(set(values)) == 1:
        return constant(values[0], dtype) if as_scalar and shape == (1,) else full(shape, values[0], dtype)
    if len(values) > MAX_ARRAY_CONSTANT:
        raise Declined(f"constant {brief(operand.name)} is past the limit of {MAX_ARRAY_CONSTANT} elements")
    return p.Concat(*[full((1,), value, dtype) for value in values]).reshape(shape)


def _in(dtype: str, value: float) -> float:
    """The value that a constant has once it is read into its dtype."""
    if dtype in dtypes.INTEGERS:
        return int(value)
    if dtype not in dtypes.FLOATS or dtypes.holds(dtype, value):
        return value if dtype != "bool" else bool(value)
    largest = dtypes.FINITE_RANGE[dtype][1]
    return math.copysign(
        largest if abs(value) < largest * (1 + dtypes.epsilon(dtype) / 4) else math.inf, value
    )
