"""Roots and powers."""

from __future__ import annotations

from typing import Any

from expanders.ir import dtypes
from expanders.ir.dtypes import FLOATS, REALS
from expanders.ir.primitive import constant
from expanders.ir.tensor import Tensor
from expanders.primitives.declaring import binary, scalar, unary, widest
from expanders.primitives.division import Floor, Reciprocal, largest
from expanders.primitives.elementary import Exp, Exp2, Log, rounded_once
from expanders.primitives.logic import Select

# Products lose up to a ULP for each factor. Past this many, Exp and Log lose less near 1.
_MOST_FACTORS = 16

Sqrt = unary(
    "Sqrt",
    FLOATS,
    meaning="The square root. A negative x gives NaN, and inf gives inf.",
    kernel=lambda np, x: np.sqrt(x),
    gradient=lambda x, y, dy: 0.5 * dy / y,
    fold=lambda x: scalar("scalar_pow")(x, 0.5),
    ulps=1.7,
)


@Sqrt.lowering
def sqrt_from_rsqrt(x: Tensor) -> Tensor:
    return Reciprocal(Rsqrt(x))


@Sqrt.lowering
def sqrt_from_product(x: Tensor) -> Tensor:
    """x rsqrt(x), except at 0 and infinity, where that is 0 inf."""
    inverse = Rsqrt(x)
    return Select((x == 0) | (inverse == 0), x, x * inverse)


Rsqrt = unary(
    "Rsqrt",
    FLOATS,
    meaning="1 / sqrt(x). 0 gives inf, inf gives 0, and a negative x gives NaN.",
    kernel=lambda np, x: 1 / np.sqrt(widest(x)),
    gradient=lambda x, y, dy: -0.5 * y * dy / x,
    fold=lambda x: scalar("scalar_pow")(x, -0.5),
    ulps=1.7,
)


@Rsqrt.lowering
def rsqrt_from_sqrt(x: Tensor) -> Tensor:
    return Reciprocal(Sqrt(x))


@Rsqrt.lowering
def rsqrt_from_pow(x: Tensor) -> Tensor:
    """Pow takes -inf for +inf, so any negative x is made -1."""
    return Pow(Select(x < 0, -1, x), -0.5)


@Rsqrt.lowering
def rsqrt_from_exp(x: Tensor) -> Tensor:
    """exp(-ln(x) / 2), whose error grows with ln x, and a step of Newton's method."""
    rough = Exp(-0.5 * Log(x))
    error = x * rough * rough - 1
    # The error is NaN at 0 and infinity, where the rough value is right.
    return Select(error < 1, rough + rough * (-0.5 * error), rough)


def _power(np: Any, x: Any, y: Any) -> Any:
    # NumPy refuses a negative integer exponent.
    if np.asarray(y).dtype.kind == "i" and np.any(y < 0):
        return np.float_power(x, y)
    return rounded_once("power")(np, x, y)


def _power_gradient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> tuple[Tensor, Tensor]:
    lowered = x ** (y - 1)
    if y.value is None or (2 * y.value) % 1:
        # Rounding y - 1 costs |ln x| ULP, so z / x stands in wherever z has not left the range.
        is_normal = (abs(z) > 1 / largest(z)) & (abs(z) < largest(z))
        lowered = Select(is_normal, z / x, lowered)
    # x^0, 0^y and a vanished power are constant, where the formulas would give 0 inf.
    is_flat = (y == 0) | (lowered == 0) if y.value is None else y == 0
    return Select(is_flat, 0, dz * y * lowered), Select((x == 0) | (z == 0), 0, dz * z * Log(x))


Pow = binary(
    "Pow",
    REALS,
    meaning=(
        "x^y, with the special cases of C's pow: x^0 and 1^y are 1 even for NaN, and a finite negative x "
        "gives NaN unless y is whole. Integers wrap around, and their negative powers are undefined."
    ),
    kernel=_power,
    gradient=_power_gradient,
    # A float base overflows at once, where an integer one would grow without bound.
    fold=lambda x, y: scalar("scalar_pow")(float(x), y),
    identity=1,
    ulps=6,
    condition=lambda np, x, y: abs(y),
)
# An integer has no negative powers.
Pow.domain = lambda np, x, y: (x, np.where(y < 0, y % 4, y) if x.dtype.kind in "iu" else y)


@Pow.lowering
def pow_from_products(x: Tensor, y: Tensor) -> Tensor | None:
    """A constant whole exponent, by squaring."""
    exponent = y.value
    if exponent is None or exponent % 1 or not exponent:
        return None
    if x.dtype in dtypes.INTEGERS:
        return _by_squaring(x, int(exponent)) if exponent > 0 else None
    if abs(exponent) > _MOST_FACTORS:
        return None
    return _by_squaring(x if exponent > 0 else Reciprocal(x), int(abs(exponent)))


@Pow.lowering
def pow_from_sqrt(x: Tensor, y: Tensor) -> Tensor | None:
    """A constant exponent of 1/2 or -1/2. Pow takes -inf for +inf, and -0 for 0."""
    if x.dtype in dtypes.INTEGERS or y.value not in (0.5, -0.5):
        return None
    base = Select(x < -largest(x), -x, x)
    return abs(Sqrt(base) if y.value > 0 else Rsqrt(base))


@Pow.lowering
def pow_from_exp(x: Tensor, y: Tensor) -> Tensor | None:
    """exp(y ln x), with C's special cases."""
    if x.dtype in dtypes.INTEGERS:
        return None
    if y.value == 0 or x.value == 1:
        return constant(1, x.dtype)
    if x.value == 2:
        return Exp2(y)
    # Any other negative base stays so, and its logarithm is the NaN that is due.
    base = Select((Floor(y) == y) | (x < -largest(x)), abs(x), x)
    size = Select((base == 1) | (y == 0), 1, _positive_power(base, y))
    is_odd = y + -2 * Floor(0.5 * y) == 1
    # The reciprocal shows the sign of a zero.
    return Select(is_odd & (x + Reciprocal(x) < 0), -size, size)


@Pow.lowering
def pow_from_bits(x: Tensor, y: Tensor) -> Tensor | None:
    """Integers, by squaring along the exponent's bits. A negative power is truncated, so mostly 0."""
    if x.dtype not in dtypes.INTEGERS:
        return None
    lowest, highest = map(int, dtypes.FINITE_RANGE[x.dtype])
    rest = Select(y < 0, y + highest + 1, y) if lowest else y
    power = constant(1, x.dtype)
    for bit in (2**place for place in reversed(range(highest.bit_length()))):
        is_clear = rest < bit
        power = power * power * Select(is_clear, 1, x)
        rest = Select(is_clear, rest, rest - bit)
    return Select((y < 0) & ((x < -1) | (x > 1)), 0, power) if lowest else power


def _by_squaring(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    root = _by_squaring(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _positive_power(x: Tensor, y: Tensor) -> Tensor:
    """exp(y ln x), corrected for the rounding of the exponent, which alone would cost |y ln x| ULP."""
    logarithm = Log(x)
    exponent = y * logarithm
    # ln x = whole + part, and y = coarse + fine, where coarse whole is exact.
    whole = Floor(logarithm + 0.5)
    half_way = Exp(-0.5 * whole)
    part = Log(x * half_way * half_way)
    coarse = Floor(y * 256) * (1 / 256)
    lost = -exponent
    for a, b in ((coarse, whole), (y, part), (y - coarse, whole)):
        if a.value != 0 and b.value != 0:
            lost = lost + a * b
    # In two factors, since the rounded exponent alone may overflow where the power does not.
    root = Exp(0.5 * exponent)
    return root * Select(abs(lost) < 0.5, 1 + lost, 1) * root
