"""The exact whole quotient and remainder of floats, by long division in digits of nearly a significand."""

from __future__ import annotations

import math

from expanders.ir import dtypes
from expanders.ir.primitive import constant
from expanders.ir.tensor import Tensor
from expanders.primitives.division import Floor, largest
from expanders.primitives.logic import Select

_SMALLEST = {"float16": 2.0**-24, "float32": 2.0**-149, "float64": 2.0**-1074}


def base(dtype: str) -> float:
    """A quotient below this is found to within 1/2 by a division that is off by a few ULP."""
    return 2.0 ** (dtypes.SIGNIFICAND_BITS[dtype] - 4)


def divide(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient and the remainder, for x, y >= 0 and x / y < base^2."""
    high, rest = _digit(x, y * base(x.dtype))
    low, rest = _digit(rest, y)
    return high * base(x.dtype) + low, rest


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """The remainder for any x, y >= 0."""
    # The smallest divisor that y can be; its multiples are followed until they pass every dividend.
    multiple = y.value or _SMALLEST[x.dtype]
    divisors = [y]
    while (multiple := multiple * base(x.dtype)) <= largest(x):
        divisors.append(divisors[-1] * base(x.dtype))
    for divisor in reversed(divisors):
        _, x = _digit(x, divisor)
    return x


def _digit(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient and the remainder, for x / y < base. A y that has overflowed leaves x as it is."""
    if y.value == 0:
        return constant(math.nan, x.dtype), constant(math.nan, x.dtype)
    headroom = 2.0**7 if x.dtype == "float16" else 2.0**32
    is_huge = x > largest(x) / headroom
    scale = Select(is_huge, constant(1 / headroom, x.dtype), 1)
    dividend, divisor = x * scale, y * scale
    nearest = Floor(dividend / divisor + 0.5)
    product, error = _exact_product(nearest, divisor)
    rest = dividend - product - error
    is_over = rest < 0
    quotient, rest = Select(is_over, nearest - 1, nearest), Select(is_over, rest + divisor, rest)
    is_short = x < y
    return Select(is_short, 0, quotient), Select(is_short, x, Select(is_huge, rest * headroom, rest))


def _exact_product(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """x y rounded, and what the rounding lost (Dekker)."""
    product = x * y
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two floats of half a significand each, whose sum is x >= 0 (Veltkamp)."""
    # Each abs changes no value, but keeps a compiler from cancelling the terms.
    spread = abs(x * (2.0 ** math.ceil(dtypes.SIGNIFICAND_BITS[x.dtype] / 2) + 1))
    high = spread - abs(spread - x)
    return high, x - high
