"""Comparisons, logic, and choosing by a condition."""

from __future__ import annotations

import math
from functools import partial

from expanders.ir import dtypes
from expanders.ir.dtypes import BOOLS, FLOATS, REALS
from expanders.ir.node import Node
from expanders.ir.primitive import Inferred, broadcast
from expanders.ir.signature import Signature
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import TO_BOOL, BuiltIn, binary, unary

_comparison = partial(binary, results=TO_BOOL, gradient=None, rounds=False)
_predicate = partial(unary, results=TO_BOOL, gradient=None, rounds=False)


def _selected(condition: Node, x: Node, y: Node) -> Inferred:
    return broadcast((condition, x, y), x.dtype)


def share_out(to_first: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    return Select(to_first, gradient, 0), Select(to_first, 0, gradient)


Select = BuiltIn(
    "Select",
    (Signature("condition", dtype_group=None, dtypes=BOOLS), Signature("x"), Signature("y")),
    meaning=(
        "x where `condition` is true, else y. A NaN or an infinity in the operand that is not chosen has no "
        "effect. In a graph that we write, each operand has the result's shape or is a constant."
    ),
    infer=_selected,
    kernel=lambda np, condition, x, y: np.where(np.asarray(condition, bool), x, y),
    gradient=lambda condition, x, y, z, dz: (None, *share_out(condition, dz)),
    elementwise=True,
    rounds=False,
)


@Select.simplification
def known_condition(condition: Tensor, x: Tensor, y: Tensor) -> Tensor | None:
    if condition.value is None:
        return None
    return (x if condition.value else y).broadcast_to(_selected(condition, x, y)[0])


Equal = _comparison(
    "Equal",
    REALS | BOOLS,
    meaning="x == y, as bool. 0 equals -0, and NaN equals nothing.",
    kernel=lambda np, x, y: x == y,
    fold="scalar_eq",
    commutes=True,
)
Equal.lowering(lambda x, y: ~(x != y), exact=True)
Equal.lowering(lambda x, y: (x <= y) & (x >= y) if x.dtype != "bool" else None, exact=True)
Equal.lowering(lambda x, y: Select(x, y, ~y) if x.dtype == "bool" else None, exact=True)

NotEqual = _comparison(
    "NotEqual",
    REALS | BOOLS,
    meaning="x != y, as bool. True where either is NaN.",
    kernel=lambda np, x, y: x != y,
    fold="scalar_ne",
    commutes=True,
)
NotEqual.lowering(lambda x, y: ~(x == y), exact=True)

Less = _comparison(
    "Less",
    REALS,
    meaning="x < y, as bool. False where either is NaN.",
    kernel=lambda np, x, y: x < y,
    fold="scalar_lt",
)
Less.lowering(lambda x, y: Greater(y, x), exact=True)
Less.lowering(lambda x, y: (x <= y) & ~(y <= x), exact=True)

# Not the negation of Greater, which NaN would pass.
LessEqual = _comparison(
    "LessEqual",
    REALS,
    meaning="x <= y, as bool. False where either is NaN.",
    kernel=lambda np, x, y: x <= y,
    fold="scalar_le",
)
LessEqual.lowering(lambda x, y: GreaterEqual(y, x), exact=True)
LessEqual.lowering(lambda x, y: (x < y) | (x == y), exact=True)
LessEqual.lowering(lambda x, y: ~(y < x) if x.dtype not in FLOATS else None, exact=True)


@LessEqual.lowering(exact=True)
def not_above_and_ordered(x: Tensor, y: Tensor) -> Tensor | None:
    """For a target whose only comparison is Less."""
    if x.dtype not in FLOATS:
        return None
    fails = y < x
    for each in (x, y):
        fails = fails if each.value is not None and each.value == each.value else fails | IsNan(each)
    return ~fails


Greater: BuiltIn = _comparison(
    "Greater",
    REALS,
    meaning="x > y, as bool. False where either is NaN.",
    kernel=lambda np, x, y: x > y,
    fold="scalar_gt",
)
Greater.lowering(lambda x, y: Less(y, x), exact=True)

GreaterEqual: BuiltIn = _comparison(
    "GreaterEqual",
    REALS,
    meaning="x >= y, as bool. False where either is NaN.",
    kernel=lambda np, x, y: x >= y,
    fold="scalar_ge",
)
GreaterEqual.lowering(lambda x, y: LessEqual(y, x), exact=True)

LogicalAnd = _comparison(
    "LogicalAnd",
    BOOLS,
    meaning="Whether both x and y are true.",
    kernel=lambda np, x, y: np.logical_and(x, y),
    fold="bool_and",
    commutes=True,
)
LogicalAnd.lowering(lambda x, y: Select(x, y, x), exact=True)
LogicalAnd.lowering(lambda x, y: ~(~x | ~y), exact=True)

LogicalOr = _comparison(
    "LogicalOr",
    BOOLS,
    meaning="Whether x, y or both are true.",
    kernel=lambda np, x, y: np.logical_or(x, y),
    fold="bool_or",
    commutes=True,
)
LogicalOr.lowering(lambda x, y: Select(x, x, y), exact=True)
LogicalOr.lowering(lambda x, y: ~(~x & ~y), exact=True)

LogicalNot = _predicate(
    "LogicalNot",
    BOOLS,
    meaning="Whether x is false.",
    kernel=lambda np, x: np.logical_not(x),
    fold="bool_not",
)
LogicalNot.lowering(lambda x: x.astype("int32") == 0, exact=True)
LogicalNot.lowering(lambda x: x.astype("int32") < 1, exact=True)

IsNan = _predicate(
    "IsNan", FLOATS, meaning="Whether x is NaN.", kernel=lambda np, x: np.isnan(x), fold=math.isnan
)
IsInf = _predicate(
    "IsInf", FLOATS, meaning="Whether x is inf or -inf.", kernel=lambda np, x: np.isinf(x), fold=math.isinf
)
IsFinite = _predicate(
    "IsFinite",
    FLOATS,
    meaning="Whether x is neither NaN nor infinite.",
    kernel=lambda np, x: np.isfinite(x),
    fold=math.isfinite,
)


@IsNan.lowering(exact=True)
def in_no_interval(x: Tensor) -> Tensor:
    """Not x != x, which compilers fold."""
    return ~((x < 1) | (x > 0))


@IsInf.lowering(exact=True)
def past_the_largest(x: Tensor) -> Tensor:
    lowest, highest = dtypes.FINITE_RANGE[x.dtype]
    return (x < lowest) | (x > highest)


IsFinite.lowering(lambda x: ~(IsNan(x) | IsInf(x)), exact=True)
IsFinite.lowering(lambda x: abs(x) <= dtypes.FINITE_RANGE[x.dtype][1], exact=True)
