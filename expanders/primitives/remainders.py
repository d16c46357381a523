"""Whole quotients and remainders."""

from __future__ import annotations

from expanders.ir import dtypes
from expanders.ir.builder import current
from expanders.ir.dtypes import REALS
from expanders.ir.primitive import constant
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import binary, widest
from expanders.primitives.division import Div, divisible, largest, with_sign
from expanders.primitives.logic import Select

FloorDiv = binary(
    "FloorDiv",
    REALS,
    meaning=(
        "The exact x / y, rounded down to a whole number, so -7 // 2 is -4 and 1 // 0.1 is 9. For integers "
        "it is undefined where Div is."
    ),
    kernel=lambda np, x, y: np.floor_divide(widest(x), widest(y)),
    gradient=None,
    fold="scalar_floordiv",
    ulps=1,
)
FloorDiv.domain = divisible


@FloorDiv.lowering
def floordiv_from_div(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS:
        return None
    cut = Div(x, y)
    if x.dtype in dtypes.UNSIGNED or y.value == 1:
        return cut
    return Select(_opposed(x - cut * y, y), cut - 1, cut)


@FloorDiv.lowering
def floordiv_from_long_division(x: Tensor, y: Tensor) -> Tensor | None:
    """Not Floor(x / y), since the quotient can round up to a whole number: 1 // 0.1 is 9."""
    if x.dtype not in dtypes.FLOATS:
        return None
    from expanders.primitives import long_division

    whole, rest = long_division.divide(abs(x), abs(y))
    exact = Select(_opposed(x, y), Select(rest > 0, -1 - whole, -whole), whole)
    # A large quotient is whole as it is. An infinite x has no floor, and keeps the NaN of its long division.
    quotient = x / y
    is_large = (abs(quotient) > long_division.base(x.dtype) ** 2 / 2) & (abs(x) <= largest(x))
    return Select(is_large | (y == 0), quotient, exact)


@Div.lowering
def div_from_estimates(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS or current().float_dtype in dtypes.HALVES:
        return None
    from expanders.primitives import integer_division

    return integer_division.by_estimates(x, y)


@Div.lowering
def div_from_comparisons(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS:
        return None
    from expanders.primitives import integer_division

    return integer_division.by_comparisons(x, y)


def _remainder_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    return dz, dz * (z - x) / y


Mod = binary(
    "Mod",
    REALS,
    meaning=(
        "The remainder of a truncated division, as C's fmod. It has the sign of x, so -7 mod 2 is -1. y = 0 "
        "gives NaN, and is undefined for integers."
    ),
    kernel=lambda np, x, y: np.fmod(x, y),
    gradient=_remainder_gradient,
)
Mod.domain = divisible


@Mod.lowering
def mod_from_div(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS:
        return None
    return constant(0, x.dtype) if y.value == 1 else x - Div(x, y) * y


@Mod.lowering
def mod_from_floormod(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype in dtypes.UNSIGNED:
        return FloorMod(x, y)
    if x.dtype in dtypes.SIGNED:
        rest = FloorMod(x, y)
        return Select(_opposed(rest, x), rest - y, rest)
    # On the magnitudes, where FloorMod does not round.
    return with_sign(FloorMod(abs(x), abs(y)), x)


@Mod.lowering
def mod_from_long_division(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype not in dtypes.FLOATS:
        return None
    from expanders.primitives import long_division

    return with_sign(long_division.remainder(abs(x), abs(y)), x)


FloorMod = binary(
    "FloorMod",
    REALS,
    meaning=(
        "The remainder of FloorDiv, as Python's %. It has the sign of y, so -7 mod 2 is 1. y = 0 gives NaN, "
        "and is undefined for integers."
    ),
    kernel=lambda np, x, y: np.mod(x, y),
    gradient=_remainder_gradient,
    fold="scalar_mod",
)
FloorMod.domain = divisible


@FloorMod.lowering
def floormod_from_mod(x: Tensor, y: Tensor) -> Tensor:
    rest = Mod(x, y)
    return rest if x.dtype in dtypes.UNSIGNED else Select(_opposed(rest, y), rest + y, rest)


@FloorMod.lowering
def floormod_from_floordiv(x: Tensor, y: Tensor) -> Tensor | None:
    if x.dtype in dtypes.FLOATS:
        return None
    return constant(0, x.dtype) if y.value == 1 else x - FloorDiv(x, y) * y


def _opposed(x: Tensor, y: Tensor) -> Tensor:
    """Where x is not 0, and has the other sign than y."""
    return Select(y < 0, x > 0, x < 0)
