"""Exponentials, logarithms, powers, and the trigonometric and error functions."""

from __future__ import annotations

import math
from typing import Any

from expanders.ir.dtypes import FLOATS, REALS
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import BuiltIn, binary, scalar, unary, widest
from expanders.primitives.logic import Select

Exp = unary(
    "Exp", FLOATS, kernel=lambda np, x: np.exp(x), gradient=lambda x, y, dy: dy * y, fold="scalar_exp"
)

Log = unary(
    "Log", FLOATS, kernel=lambda np, x: np.log(x), gradient=lambda x, y, dy: dy / x, fold="scalar_log"
)

Expm1 = unary("Expm1", FLOATS, kernel=lambda np, x: np.expm1(x), gradient=lambda x, y, dy: dy * Exp(x))


@Expm1.lowering
def from_tanh(x: Tensor) -> Tensor:
    """A product, which does not cancel near 0."""
    return Tanh(0.5 * x) * (Exp(x) + 1)


Log1p = unary("Log1p", FLOATS, kernel=lambda np, x: np.log1p(x), gradient=lambda x, y, dy: dy / (1 + x))


@Log1p.lowering
def from_log(x: Tensor) -> Tensor:
    """The quotient cancels the rounding error of 1 + x."""
    rounded = 1 + x
    return Select(rounded == 1, x, Log(rounded) * (x / (rounded - 1)))


Sqrt = unary(
    "Sqrt",
    FLOATS,
    kernel=lambda np, x: np.sqrt(x),
    gradient=lambda x, y, dy: 0.5 * dy / y,
    fold=lambda x: scalar("scalar_pow")(x, 0.5),
)

Rsqrt = unary(
    "Rsqrt",
    FLOATS,
    kernel=lambda np, x: 1 / np.sqrt(widest(x)),
    gradient=lambda x, y, dy: -0.5 * y * dy / x,
    fold=lambda x: scalar("scalar_pow")(x, -0.5),
)


def _power(np: Any, x: Any, y: Any) -> Any:
    # NumPy refuses a negative integer exponent.
    return np.float_power(x, y) if np.asarray(y).dtype.kind == "i" and np.any(y < 0) else np.power(x, y)


def _power_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    # x^0 and 0^y are constant, where the formulas would give 0 inf.
    return Select(y == 0, 0, dz * y * x ** (y - 1)), Select(x == 0, 0, dz * z * Log(x))


Pow = binary(
    "Pow",
    REALS,
    kernel=_power,
    gradient=_power_gradient,
    # A float base overflows at once, where an integer one would grow without bound.
    fold=lambda x, y: scalar("scalar_pow")(float(x), y),
    identity=1,
)

Tanh = unary("Tanh", FLOATS, kernel=lambda np, x: np.tanh(x), gradient=lambda x, y, dy: dy * (1 - y * y))

Erf = unary(
    "Erf",
    FLOATS,
    kernel=lambda np, x: np.vectorize(math.erf, otypes=[float])(widest(x)),
    gradient=lambda x, y, dy: dy * (2 / math.sqrt(math.pi) * Exp(-(x * x))),
)

Erfc = unary(
    "Erfc",
    FLOATS,
    kernel=lambda np, x: np.vectorize(math.erfc, otypes=[float])(widest(x)),
    gradient=lambda x, y, dy: dy * (-2 / math.sqrt(math.pi) * Exp(-(x * x))),
)

Sin = unary(
    "Sin", FLOATS, kernel=lambda np, x: np.sin(x), gradient=lambda x, y, dy: dy * Cos(x), fold="scalar_sin"
)

Cos: BuiltIn = unary(
    "Cos", FLOATS, kernel=lambda np, x: np.cos(x), gradient=lambda x, y, dy: -(dy * Sin(x)), fold="scalar_cos"
)

Atan = unary("Atan", FLOATS, kernel=lambda np, x: np.arctan(x), gradient=lambda x, y, dy: dy / (1 + x * x))
