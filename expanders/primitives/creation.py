"""Tensors out of nothing: one number, a count, or noise."""

from __future__ import annotations

import math
from typing import Any

from expanders.ir import dtypes, shapes, sizes
from expanders.ir.conversions import dtype_name, integer, integers
from expanders.ir.formats import DEFAULT
from expanders.ir.primitive import Inferred, constant, is_literal
from expanders.ir.shapes import Shape
from expanders.ir.signature import Kind, Signature, keyword
from expanders.ir.tensor import Tensor, full
from expanders.primitives.arithmetic import Add, Mul
from expanders.primitives.conversion import Cast, Complex
from expanders.primitives.declaring import BuiltIn
from expanders.support.errors import InvalidRequest

_DST_TYPE = keyword("dst_type", dtype_name)


def _of_shape(name: str, shape: Shape, dtype: str) -> Inferred:
    if any(sizes.surely_less(size, 0) for size in shape):
        raise InvalidRequest(f"{name} needs a known shape, got {list(shape)}")
    return shapes.within_limits(shape), dtype, DEFAULT


# A constant that no operand on the wire can hold: infinite, NaN, bool, complex, or a size.
Fill = BuiltIn(
    "Fill",
    (keyword("shape", integers), Signature("value", kind=Kind.KEYWORD, dtype_group=None), _DST_TYPE),
    meaning="A tensor of `shape` whose every element is `value`. It is lowered for every target.",
    infer=lambda shape, value, dst_type: _of_shape("Fill", shape, dst_type),
    kernel=lambda np, shape, value, dst_type: np.full(shape or (1,), value),
    gradient=None,
    rounds=False,
    only_moves_data=True,
)


@Fill.simplification
def from_a_literal(shape: Shape, value: Any, dst_type: str) -> Tensor | None:
    shape = shapes.named(shape)
    if is_literal(value, dst_type):
        return constant(value, dst_type).broadcast_to(shape)
    if dst_type in dtypes.COMPLEXES:
        return Complex(full(shape, value, dtypes.PART[dst_type]), full(shape, 0, dtypes.PART[dst_type]))
    if isinstance(value, sizes.Size):
        return None
    value = bool(value) if dst_type == "bool" else value if value == value else math.nan
    filled = Fill.emit((), {"shape": shape, "value": value, "dst_type": dst_type})
    filled.value = value
    return filled


@Fill.lowering(exact=True)
def from_finite_numbers(shape: Shape, value: Any, dst_type: str) -> Tensor:
    # Emitted, not called: a call would fold the steps back into a Fill.
    if isinstance(value, sizes.Size):
        raise sizes.unanswerable(value)
    if dst_type == "bool":
        return Cast.emit((full(shape, value, "int32"),), {"dst_type": "bool"})
    if math.isnan(value):
        return Add.emit((full(shape, math.inf, dst_type), full(shape, -math.inf, dst_type)))
    largest = dtypes.FINITE_RANGE[dst_type][1]
    factors = full(shape or (1,), largest, dst_type), constant(math.copysign(largest, value), dst_type)
    return Mul.emit(factors)


Iota = BuiltIn(
    "Iota",
    (keyword("size", integer), keyword("dst_type", dtype_name, "int32")),
    meaning="The vector 0, 1, ..., `size` - 1, in `dst_type`.",
    infer=lambda size, dst_type: _of_shape("Iota", (size,), dst_type),
    kernel=lambda np, size, dst_type: np.arange(size),
    gradient=None,
)
Iota.example(size=300, dst_type="int32")
Iota.example(size=1, dst_type="int32")
Iota.example(size=5, dst_type="int64")
Iota.example(size=5, dst_type="float32")


@Iota.lowering(exact=True)
def by_squaring(size: int, dst_type: str) -> Tensor:
    """Constants are single numbers. A count to n gives one to n^2, as its high digit beside its low one."""
    size = int(size)
    count = full((1,), 1, "int32" if size < 2**30 else "int64").pad((1,), (0,))
    while (base := count.shape[0]) < size:
        high = count[: -(-size // base), None]
        count = (high * base + count).reshape((high.shape[0] * base,))
    return count[:size].astype(dst_type)


StandardNormal = BuiltIn(
    "StandardNormal",
    (keyword("shape", integers), keyword("seed", integer, 0), keyword("seed2", integer, 0)),
    meaning=(
        "Independent float32 draws from the normal distribution of mean 0 and variance 1. The generator is "
        "the back end's own, seeded by `seed` and `seed2`."
    ),
    infer=lambda shape, seed, seed2: _of_shape("StandardNormal", shape, "float32"),
    kernel=lambda np, shape, seed, seed2: np.random.default_rng([abs(seed), abs(seed2)]).standard_normal(
        shape
    ),
    gradient=None,
    is_repeatable=False,
)
StandardNormal.example(shape=(3, 4), seed=1, seed2=2)
