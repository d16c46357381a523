"""The fitted polynomials as steps. Imported by the rules that need them, to keep the tables off start-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from expanders.ir.tensor import Tensor
from expanders.primitives import coefficients
from expanders.primitives.division import Reciprocal


def _horner(table: Mapping[str, Sequence[float]], x: Tensor) -> Tensor:
    first, second, *rest = table[x.dtype]
    total = x * first + second
    for coefficient in rest:
        total = total * x + coefficient
    return total


def _odd(table: Mapping[str, Sequence[float]], x: Tensor) -> Tensor:
    square = x * x
    return x + x * (square * _horner(table, square))


def expm1(x: Tensor) -> Tensor:
    """For |x| < 0.7."""
    return x + x * x * _horner(coefficients.EXPM1, x)


def tanh(x: Tensor) -> Tensor:
    """For |x| < 0.625."""
    return _odd(coefficients.TANH, x)


def erf(x: Tensor) -> Tensor:
    """For |x| < 1."""
    return x + x * _horner(coefficients.ERF, x * x)


def gaussian_over_erfc(x: Tensor) -> Tensor:
    """exp(-x^2) / erfc(x), for a finite x >= 0."""
    return 1 + (x + x * _horner(coefficients.ERFC, x * Reciprocal(x + 3)))


def atan(x: Tensor) -> Tensor:
    """For |x| <= 1."""
    return _odd(coefficients.ATAN, x)


def sin(x: Tensor) -> Tensor:
    """For |x| < 0.8."""
    return _odd(coefficients.SIN, x)


def cos(x: Tensor) -> Tensor:
    """For |x| < 0.8."""
    square = x * x
    return 1 + square * _horner(coefficients.COS, square)
