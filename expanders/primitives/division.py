"""Quotients, and rounding to whole numbers."""

from __future__ import annotations

import math
from typing import Any

from expanders.ir import dtypes
from expanders.ir.dtypes import FLOATS, REALS
from expanders.ir.primitive import constant
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.primitives.declaring import BuiltIn, binary, scalar, unary
from expanders.primitives.logic import Select


def largest(x: Tensor) -> float:
    return dtypes.FINITE_RANGE[x.dtype][1]


def with_sign(y: Tensor, x: Tensor) -> Tensor:
    """An odd function's value at x, from its value y at |x|."""
    return Select(x < 0, -y, y)


def _quotient_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    return dz / y, -(dz / y * z)


RealDiv = binary(
    "RealDiv",
    FLOATS,
    meaning="x / y, rounded to nearest. Dividing by 0 gives an infinity; 0 / 0 and inf / inf are NaN.",
    kernel=lambda np, x, y: np.true_divide(x, y),
    gradient=_quotient_gradient,
    fold="scalar_div",
    identity=1,
    ulps=2.5,
)
RealDiv.lowering(lambda x, y: Div(x, y), exact=True)


@RealDiv.lowering
def realdiv_from_reciprocal(x: Tensor, y: Tensor) -> Tensor:
    """x (1 / y), with both scaled first where 1 / y could overflow or be subnormal."""
    if x.value == 0:
        # Compilers fold a product with 0, which would lose the NaN of 0 / 0.
        return Select(abs(y) > 0, x, math.nan)
    bound = 2.0**14 if y.dtype == "float16" else 2.0**60
    if x.value == 1 or (y.value is not None and 1 / bound < abs(y.value) < bound):
        return x * Reciprocal(y)
    if y.dtype == "float16":
        # A subnormal reciprocal still has 8 bits.
        scale = Select(abs(y) < 1 / bound, constant(2**10, y.dtype), 1)
        return x * scale * Reciprocal(y * scale)
    square = y * y
    shrink = Select(square > bound**2, constant(0.25, y.dtype), 1)
    scale = Select(square < bound**-2, 1 / dtypes.epsilon(y.dtype), shrink)
    return x * scale * Reciprocal(y * scale)


Reciprocal = unary(
    "Reciprocal",
    FLOATS,
    meaning="1 / x. A zero gives the infinity of its sign, and an infinity gives 0.",
    kernel=lambda np, x: 1 / x,
    gradient=lambda x, y, dy: -(dy * y * y),
    fold=lambda x: scalar("scalar_div")(1, x),
    ulps=2.5,
)
Reciprocal.lowering(lambda x: x**-1)
Reciprocal.lowering(lambda x: 1 / x, exact=True)


@Reciprocal.lowering
def reciprocal_from_rsqrt(x: Tensor) -> Tensor:
    """The square of rsqrt |x|, with the sign of x, and a step of Newton's method."""
    is_negative = x < 0
    root = BUILT_IN["Rsqrt"](Select(is_negative, -x, x))
    rough = Select(is_negative, -root, root) * abs(root)
    error = 1 - x * rough
    # The error is not finite at 0 and infinity, nor where 1 / x overflows. The rough value is right there.
    return Select(abs(error) < 1, rough + rough * error, rough)


def _divide(np: Any, x: Any, y: Any) -> Any:
    """Integers truncate, as in C."""
    return (x - np.fmod(x, y)) // y if np.asarray(x).dtype.kind in "iu" else x / y


def divisible(np: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """An integer is not divided by 0, nor the lowest one by -1. A whole quotient needs finite operands."""
    if x.dtype.kind not in "iu":
        return np.where(np.isfinite(x), x, 1), np.where(np.isfinite(y), y, 1)
    overflows = (x == np.iinfo(x.dtype).min) & (x < 0) & (y + 1 == 0 if x.shape == y.shape else True)
    return x + overflows, np.where(y == 0, 1, y)


Div: BuiltIn = binary(
    "Div",
    REALS,
    meaning=(
        "x / y. The quotient of integers is truncated toward 0, so -7 / 2 is -3; it is undefined for y = 0, "
        "and for the lowest integer over -1. On floats it is RealDiv."
    ),
    kernel=_divide,
    gradient=_quotient_gradient,
    identity=1,
)
Div.domain = divisible
Div.lowering(lambda x, y: x / y if x.dtype in FLOATS else None, exact=True)


@Div.lowering
def div_from_floordiv(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS:
        return None
    floor = x // y
    return floor if x.dtype in dtypes.UNSIGNED else Select((floor < 0) & (floor * y != x), floor + 1, floor)


Floor = unary(
    "Floor",
    FLOATS,
    meaning="The largest whole number that is not above x, as a float. NaN and the infinities stay.",
    kernel=lambda np, x: np.floor(x),
    gradient=None,
    fold="scalar_floor",
    rounds=False,
)


@Floor.lowering
def floor_from_cast(x: Tensor) -> Tensor:
    """Not (x + 2^23) - 2^23, which compilers cancel. A float too large to cast is whole already."""
    has_fraction = abs(x) < 1 / dtypes.epsilon(x.dtype)
    cut = Select(has_fraction, x, 0).astype("int64" if x.dtype == "float64" else "int32").astype(x.dtype)
    return Select(has_fraction, Select(x < cut, cut - 1, cut), x)


Round = unary(
    "Round",
    FLOATS,
    meaning=(
        "The nearest whole number, as a float. A tie goes to the even one, so 2.5 gives 2. NaN and the "
        "infinities stay."
    ),
    kernel=lambda np, x: np.rint(x),
    gradient=None,
    rounds=False,
)


@Round.lowering(exact=True)
def round_from_floor(x: Tensor) -> Tensor:
    """Not Floor(x + 1/2), whose sum is rounded, and which takes every tie up."""
    below = Floor(x)
    fraction, even = x - below, 2 * Floor(0.5 * x + 0.5)
    return Select(fraction < 0.5, below, Select(fraction > 0.5, below + 1, even))


@Floor.lowering(exact=True)
def floor_from_round(x: Tensor) -> Tensor:
    nearest = Round(x)
    return Select(x < nearest, nearest - 1, nearest)
