"""The fitted polynomials as steps. Imported by the rules that need them, to keep the tables off start-up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from expanders.ir.tensor import Tensor
from expanders.primitives import coefficients
from expanders.primitives.division import Reciprocal


def _horner(table: Mapping[str, Sequence[float]], x: Tensor, scale: int = 1) -> Tensor:
    first, second, *rest = (scale * coefficient for coefficient in table[x.dtype])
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


def log1p(x: Tensor) -> Tensor:
    """For 0 <= x <= 1. It is 2 atanh(s) with s = x / (2 + x), and 2 s is x - s x."""
    s = x / (2 + x)
    square = s * s
    return x - s * (x - square * _horner(coefficients.ATANH, square, 2))


def tanh(x: Tensor) -> Tensor:
    """For |x| < 0.625."""
    return _odd(coefficients.TANH, x)


def erf(x: Tensor) -> Tensor:
    """For |x| < 1."""
    return x + x * _horner(coefficients.ERF, x * x)


def gaussian_over_erfc(x: Tensor) -> Tensor:
    """exp(-x^2) / erfc(x), for a finite x >= 0."""
    return 1 + (x + x * _horner(coefficients.ERFC, x * Reciprocal(x + 3)))


def log_of_gaussian_tail(x: Tensor) -> Tensor:
    """ln(erfc(-x / sqrt(2)) / 2) in float32, for -16 <= x <= 0. Its exponential is within 1e-7."""
    return _horner(coefficients.LOG_TAIL, x)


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
