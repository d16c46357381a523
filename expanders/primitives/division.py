"""Quotients, remainders and rounding down."""

from __future__ import annotations

from typing import Any

from expanders.ir.dtypes import FLOATS, REALS
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import binary, scalar, unary, widest


def _quotient_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    return dz / y, -(dz / y * z)


def _remainder_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    return dz, dz * (z - x) / y


RealDiv = binary(
    "RealDiv",
    FLOATS,
    kernel=lambda np, x, y: np.true_divide(x, y),
    gradient=_quotient_gradient,
    fold="scalar_div",
    identity=1,
)

Reciprocal = unary(
    "Reciprocal",
    FLOATS,
    kernel=lambda np, x: 1 / x,
    gradient=lambda x, y, dy: -(dy * y * y),
    fold=lambda x: scalar("scalar_div")(1, x),
)


def _divide(np: Any, x: Any, y: Any) -> Any:
    """Integers truncate, as in C."""
    return (x - np.fmod(x, y)) // y if np.asarray(x).dtype.kind in "iu" else x / y


Div = binary("Div", REALS, kernel=_divide, gradient=_quotient_gradient, identity=1)

FloorDiv = binary(
    "FloorDiv",
    REALS,
    kernel=lambda np, x, y: np.floor_divide(widest(x), widest(y)),
    gradient=None,
    fold="scalar_floordiv",
)

Mod = binary("Mod", REALS, kernel=lambda np, x, y: np.fmod(x, y), gradient=_remainder_gradient)

FloorMod = binary(
    "FloorMod", REALS, kernel=lambda np, x, y: np.mod(x, y), gradient=_remainder_gradient, fold="scalar_mod"
)

Floor = unary(
    "Floor", FLOATS, kernel=lambda np, x: np.floor(x), gradient=None, fold="scalar_floor", rounds=False
)
