"""The exact truncated quotient of integers, for a target that cannot divide them. No step overflows."""

from __future__ import annotations

from expanders.ir import dtypes
from expanders.ir.primitive import constant
from expanders.ir.tensor import Tensor
from expanders.primitives.division import Reciprocal
from expanders.primitives.logic import Select

# How many bits of the quotient one estimate in float32 settles, even if Reciprocal is 16 ULP off.
_BITS_SETTLED = 17


def by_estimates(x: Tensor, y: Tensor) -> Tensor:
    """Each estimate falls a little short, so what is left keeps the sign of x, and ends below twice y."""
    if x.value == 0:
        return x
    lowest, highest = map(int, dtypes.FINITE_RANGE[x.dtype])
    inverse = Reciprocal(y.astype("float32")) * (1 - 2.0 ** -(_BITS_SETTLED + 1))
    quotient, rest = constant(0, x.dtype), x
    for _ in range(0, (highest - lowest).bit_length(), _BITS_SETTLED):
        part = (rest.astype("float32") * inverse).astype(x.dtype)
        quotient, rest = quotient + part, rest - part * y
    is_done = _exceeds(_magnitude(y), _magnitude(rest))
    return Select(
        is_done, quotient, quotient + _with_sign_of_quotient(_magnitude(constant(1, x.dtype)), x, y)
    )


def by_comparisons(x: Tensor, y: Tensor) -> Tensor:
    """Long division in binary. A multiple of y that cannot be doubled again stands for the higher ones."""
    lowest, highest = map(int, dtypes.FINITE_RANGE[x.dtype])
    half = constant((lowest or highest) // 2, x.dtype)
    multiples = [(_magnitude(y), _magnitude(constant(1, x.dtype)))]
    for _ in range((highest - lowest).bit_length() - 1):
        multiple, times = multiples[-1]
        factor = Select(_exceeds(multiple, half), constant(1, x.dtype), 2)
        if factor.value == 1:
            break
        multiples.append((multiple * factor, times * factor))
    quotient, rest = constant(0, x.dtype), _magnitude(x)
    for multiple, times in reversed(multiples):
        stays = _exceeds(multiple, rest)
        quotient, rest = quotient + Select(stays, 0, times), rest - Select(stays, 0, multiple)
    return _with_sign_of_quotient(quotient, x, y)


def _magnitude(x: Tensor) -> Tensor:
    """Signed magnitudes are kept negative, since the lowest integer has no positive counterpart."""
    if x.dtype in dtypes.UNSIGNED:
        return x
    return Select(x < 0, x, -x) if x.value is None else constant(-abs(x.value), x.dtype)


def _exceeds(a: Tensor, b: Tensor) -> Tensor:
    return b < a if a.dtype in dtypes.UNSIGNED else a < b


def _with_sign_of_quotient(magnitude: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype in dtypes.UNSIGNED:
        return magnitude
    over_positive = Select(x < 0, magnitude, -magnitude)
    return Select(y < 0, -over_positive, over_positive)
