"""Exponentials, logarithms, and the trigonometric and error functions."""

from __future__ import annotations

import math
from typing import Any

from expanders.ir import dtypes
from expanders.ir.dtypes import FLOATS
from expanders.ir.primitive import constant
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.primitives.arithmetic import Maximum, Minimum
from expanders.primitives.declaring import BuiltIn, Function, unary, widest
from expanders.primitives.division import Floor, Reciprocal, largest, with_sign
from expanders.primitives.logic import Select

_LN2 = math.log(2)
# What the float64 above lacks of the true value.
_LN2_REST = 2.3190468138462996e-17


def rounded_once(name: str) -> Function:
    """The kernel for a function of NumPy, else of `math`. NumPy's own float32 ones are off by a few ULP."""

    def kernel(np: Any, *arrays: Any) -> Any:
        function = getattr(np, name, None) or np.vectorize(getattr(math, name), otypes=[float])
        dtype, result = np.result_type(*arrays), function(*map(widest, arrays))
        return result if dtype.kind in "biu" else result.astype(dtype)

    return kernel


Exp = unary(
    "Exp",
    FLOATS,
    meaning="e^x. It overflows to inf, and -inf gives 0.",
    kernel=rounded_once("exp"),
    gradient=lambda x, y, dy: dy * y,
    fold="scalar_exp",
    ulps=2.5,
    condition=lambda np, x: np.clip(abs(x), 1, 745),
)


@Exp.lowering
def exp_from_pow(x: Tensor) -> Tensor:
    return math.e**x


@Exp.lowering
def exp_from_expm1(x: Tensor) -> Tensor:
    """1 + expm1(x) cancels below 0, so the reciprocal is taken there."""
    large = 1 + Expm1(abs(x))
    return Select(x < 0, Reciprocal(large), large)


Log = unary(
    "Log",
    FLOATS,
    meaning="The natural logarithm. 0 gives -inf, and a negative x gives NaN.",
    kernel=rounded_once("log"),
    gradient=lambda x, y, dy: dy / x,
    fold="scalar_log",
    ulps=2.5,
)


@Log.lowering
def log_from_log1p(x: Tensor) -> Tensor:
    """x - 1 loses a small x, so ln x is -2 ln(1 / sqrt x) there: 1 / x itself could overflow."""
    is_small = x < 0.5
    y = Log1p(Select(is_small, abs(BUILT_IN["Rsqrt"](x)), x) - 1)
    return Select(is_small, -2 * y, y)


Exp2 = unary(
    "Exp2",
    FLOATS,
    meaning="2^x, exact for a whole x. It overflows to inf, and -inf gives 0.",
    kernel=rounded_once("exp2"),
    gradient=lambda x, y, dy: dy * (y * _LN2),
    ulps=2.5,
)
Exp2.lowering(lambda x: 2**x)


def _exponents(x: Tensor) -> int:
    """The power of 2 at which x's dtype overflows."""
    return math.frexp(largest(x))[1]


@Exp2.lowering
def exp2_from_exp(x: Tensor) -> Tensor:
    """The whole part of x is taken off bit by bit, so that a whole x gives an exact power."""
    bits = [2**place for place in reversed(range(_exponents(x).bit_length() - 1))]
    is_negative, rest, factors = x < 0, abs(x), []
    for bit in (bits[0], *bits):
        is_clear = rest < bit
        rest = Select(is_clear, rest, rest - bit)
        factors.append(Select(is_clear, 1, Select(is_negative, constant(2.0**-bit, x.dtype), 2.0**bit)))
    return math.prod(reversed(factors), start=Exp(with_sign(rest, x) * _LN2))


@Exp.lowering
def exp_from_exp2(x: Tensor) -> Tensor:
    """2^n e^(x - n ln 2), after Cody and Waite. Rounding x / ln 2 as a whole would cost |x| ULP."""
    bound, unit = 2 * _exponents(x), 2 ** (dtypes.SIGNIFICAND_BITS[x.dtype] // 2)
    whole = Maximum(Minimum(Floor(x * (1 / _LN2)), bound), -bound)
    coarse = round(_LN2 * unit) / unit
    rest = x + whole * -coarse + whole * (coarse - _LN2 - _LN2_REST)
    return Exp2(whole) * Exp2(rest * (1 / _LN2))


Log2 = unary(
    "Log2",
    FLOATS,
    meaning="The logarithm to base 2. 0 gives -inf, and a negative x gives NaN.",
    kernel=rounded_once("log2"),
    gradient=lambda x, y, dy: dy * (1 / _LN2) / x,
    ulps=2.5,
)
Log.lowering(lambda x: Log2(x) * _LN2)


@Log2.lowering
def log2_from_log(x: Tensor) -> Tensor:
    """A power of 2 gives its exponent exactly."""
    rough = Log(x) * (1 / _LN2)
    whole = Floor(rough + 0.5)
    return Select(Exp2(whole) == x, whole, rough)


Expm1 = unary(
    "Expm1",
    FLOATS,
    meaning="e^x - 1, with a small relative error near 0 too.",
    kernel=rounded_once("expm1"),
    gradient=lambda x, y, dy: dy * Exp(x),
    ulps=1.7,
)


@Expm1.lowering
def expm1_from_exp(x: Tensor) -> Tensor:
    """Not from Tanh, which AKG computes to an absolute bound only."""
    from expanders.primitives import polynomials

    return Select(abs(x) < 0.7, polynomials.expm1(x), Exp(x) - 1)


Log1p = unary(
    "Log1p",
    FLOATS,
    meaning="ln(1 + x), with a small relative error near 0 too. -1 gives -inf, and less gives NaN.",
    kernel=rounded_once("log1p"),
    gradient=lambda x, y, dy: dy / (1 + x),
    ulps=1.7,
)


@Log1p.lowering
def log1p_from_log(x: Tensor) -> Tensor:
    """ln(1 + x), plus what rounding 1 + x lost times the slope, for which 1 - x is near enough."""
    near = Minimum(1, x)
    # The abs changes no value, but keeps a compiler from cancelling the ones.
    lost = near - (abs(1 + near) - 1)
    return Log(1 + x) + lost * (1 - near)


def _tanh_gradient(x: Tensor, y: Tensor, dy: Tensor) -> Tensor:
    """1 / cosh(x)^2. Not 1 - y^2, which is 0 as soon as y rounds to 1."""
    fall = Exp(-2 * abs(x))
    return dy * (fall / (0.25 + fall * (0.5 + 0.25 * fall)))


Tanh = unary(
    "Tanh",
    FLOATS,
    meaning="The hyperbolic tangent. The infinities give -1 and 1.",
    kernel=rounded_once("tanh"),
    gradient=_tanh_gradient,
    ulps=3.1,
)


@Tanh.lowering
def tanh_from_expm1(x: Tensor) -> Tensor:
    fall = Expm1(-2 * abs(x))
    return Select(x < 0, fall, -fall) * Reciprocal(2 + fall)


@Tanh.lowering
def tanh_from_exp(x: Tensor) -> Tensor:
    from expanders.primitives import polynomials

    far = 1 + -2 * Reciprocal(1 + Exp(2 * abs(x)))
    return Select(abs(x) < 0.625, polynomials.tanh(x), with_sign(far, x))


def _gaussian_gradient(height: float) -> Function:
    return lambda x, y, dy: dy * (height * Exp(-(x * x)))


Erf = unary(
    "Erf",
    FLOATS,
    meaning="The error function. The infinities give -1 and 1.",
    kernel=rounded_once("erf"),
    gradient=_gaussian_gradient(2 / math.sqrt(math.pi)),
    ulps=1.7,
)


@Erf.lowering
def erf_from_erfc(x: Tensor) -> Tensor:
    from expanders.primitives import polynomials

    return Select(abs(x) < 1, polynomials.erf(x), with_sign(1 - Erfc(abs(x)), x))


Erfc = unary(
    "Erfc",
    FLOATS,
    meaning="1 - erf(x), with a small relative error for a large x too.",
    kernel=rounded_once("erfc"),
    gradient=_gaussian_gradient(-2 / math.sqrt(math.pi)),
    ulps=2.5,
    condition=lambda np, x: 2 * np.clip(x, 0, 28) ** 2,
)


@Erfc.lowering
def erfc_from_exp(x: Tensor) -> Tensor:
    """Not 1 - Erf, which is 0 from 3.92 on, and which AKG does not vectorise."""
    from expanders.primitives import polynomials

    # Past 28 the numerator is 0 in every dtype.
    tail = Exp(-(x * x)) / polynomials.gaussian_over_erfc(Minimum(28, abs(x)))
    return Select(x < 0, 2 - tail, tail)


Sin = unary(
    "Sin",
    FLOATS,
    meaning="The sine of x radians, for any finite x. An infinity gives NaN.",
    kernel=rounded_once("sin"),
    gradient=lambda x, y, dy: dy * Cos(x),
    fold="scalar_sin",
    ulps=3.1,
)


@Sin.lowering
def sin_from_polynomials(x: Tensor) -> Tensor:
    from expanders.primitives.range_reduction import sine

    return with_sign(sine(abs(x), quarter_turns=0), x)


Cos: BuiltIn = unary(
    "Cos",
    FLOATS,
    meaning="The cosine of x radians, for any finite x. An infinity gives NaN.",
    kernel=rounded_once("cos"),
    gradient=lambda x, y, dy: -(dy * Sin(x)),
    fold="scalar_cos",
    ulps=3.1,
)


@Cos.lowering
def cos_from_polynomials(x: Tensor) -> Tensor:
    from expanders.primitives.range_reduction import sine

    return sine(abs(x), quarter_turns=1)


Atan = unary(
    "Atan",
    FLOATS,
    meaning="The arctangent, from -pi/2 to pi/2.",
    kernel=rounded_once("arctan"),
    gradient=lambda x, y, dy: dy / (1 + x * x),
    ulps=2.5,
)


@Atan.lowering
def atan_from_polynomial(x: Tensor) -> Tensor:
    """Beyond 1, atan(x) is pi / 2 - atan(1 / x)."""
    from expanders.primitives import polynomials

    is_near = abs(x) < 1
    angle = polynomials.atan(Select(is_near, x, Reciprocal(x)))
    return Select(is_near, angle, with_sign(constant(math.pi / 2, x.dtype), x) - angle)
