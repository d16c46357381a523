"""Sums, products, signs and extremes. Integers wrap around."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import dtypes
from expanders.ir.dtypes import COMPLEXES, FLOATS, NUMBERS, REALS, UNSIGNED
from expanders.ir.tensor import Tensor
from expanders.primitives.conversion import CImag, Complex, CReal
from expanders.primitives.declaring import BuiltIn, binary, scalar, unary
from expanders.primitives.logic import IsNan, Select, share_out

Add = binary(
    "Add",
    NUMBERS,
    meaning="x + y. Integers wrap around.",
    kernel=lambda np, x, y: np.add(x, y),
    gradient=lambda x, y, z, dz: (dz, dz),
    fold="scalar_add",
    identity=0,
    commutes=True,
)
Add.lowering(lambda x, y: x - -y if x.dtype in REALS else None, exact=True)


def sum_in_pairs(terms: Sequence[Tensor]) -> Tensor:
    """So that depth and rounding error grow with the logarithm of the count."""
    while len(terms) > 1:
        unpaired = terms[-1:] if len(terms) % 2 else ()
        terms = (*(a + b for a, b in zip(terms[::2], terms[1::2])), *unpaired)
    return terms[0]


TensorAdd = binary(
    "TensorAdd",
    NUMBERS,
    meaning="Add, as MindSpore 1.1 names it. It is read, and written only if the target lists it.",
    kernel=lambda np, x, y: x + y,
    gradient=lambda x, y, z, dz: (dz, dz),
)
TensorAdd.lowering(lambda x, y: x + y, exact=True)

Sub = binary(
    "Sub",
    NUMBERS,
    meaning="x - y. Integers wrap around.",
    kernel=lambda np, x, y: np.subtract(x, y),
    gradient=lambda x, y, z, dz: (dz, 0 - dz if dz.dtype in COMPLEXES else -dz),
    fold="scalar_sub",
    identity=0,
)


@Sub.lowering(exact=True)
def plus_the_negation(x: Tensor, y: Tensor) -> Tensor:
    return Complex(CReal(x) - CReal(y), CImag(x) - CImag(y)) if x.dtype in COMPLEXES else x + -y


def _conjugate(z: Tensor) -> Tensor:
    return Complex(CReal(z), -CImag(z)) if z.dtype in COMPLEXES else z


Mul = binary(
    "Mul",
    NUMBERS,
    meaning="x y. 0 times an infinity is NaN. Integers wrap around.",
    kernel=lambda np, x, y: np.multiply(x, y),
    gradient=lambda x, y, z, dz: (dz * _conjugate(y), dz * _conjugate(x)),
    fold="scalar_mul",
    identity=1,
    commutes=True,
)

Neg = unary(
    "Neg",
    REALS,
    meaning="-x. Integers wrap around, so the lowest signed one stays as it is.",
    kernel=lambda np, x: np.negative(x),
    gradient=lambda x, y, dy: -dy,
    fold="scalar_usub",
    rounds=False,
)
Neg.lowering(lambda x: x * _minus_one(x.dtype), exact=True)
# For a float, 0 - x would lose the sign of a zero.
Neg.lowering(lambda x: 0 - x if x.dtype not in FLOATS else None, exact=True)


def _minus_one(dtype: str) -> float:
    return dtypes.FINITE_RANGE[dtype][1] if dtype in UNSIGNED else -1


def reversed_order(x: Tensor) -> Tensor:
    """Its own inverse, and unlike -x it holds for every integer: the largest becomes the smallest."""
    return -x if x.dtype in FLOATS else _minus_one(x.dtype) - x


Abs = unary(
    "Abs",
    REALS,
    meaning="|x|. -0 gives 0, and the lowest signed integer stays as it is.",
    kernel=lambda np, x: np.abs(x),
    gradient=lambda x, y, dy: dy * Sign(x),
    fold=lambda x: scalar("scalar_usub" if x < 0 else "scalar_uadd")(x),
    rounds=False,
)
Abs.simplification(lambda x: Abs(x.operands[0]) if x.primitive is Neg else None)


@Abs.lowering(exact=True)
def larger_of_both_signs(x: Tensor) -> Tensor:
    if x.dtype in UNSIGNED:
        return x
    # Maximum may give either zero, and 1 / abs(x) must be positive.
    return Select(x == 0, 0, Maximum(x, -x)) if x.dtype in FLOATS else Maximum(x, -x)


Sign: BuiltIn = unary(
    "Sign",
    REALS,
    meaning="-1, 0 or 1, in x's dtype. NaN gives NaN.",
    kernel=lambda np, x: np.sign(x),
    gradient=None,
    rounds=False,
)
Sign.lowering(lambda x: Select(x > 0, 1, x if x.dtype in UNSIGNED else Select(x < 0, -1, x)), exact=True)


def _unless_beaten(is_beaten: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """y where it beats x or is NaN, else x."""
    can_be_nan = y.dtype in FLOATS and (y.value is None or y.value != y.value)
    return Select(is_beaten | IsNan(y) if can_be_nan else is_beaten, y, x)


# These do not commute: at a tie the gradient goes to the first operand.
Maximum = binary(
    "Maximum",
    REALS,
    meaning="The larger of x and y, and NaN where either is NaN. Of 0 and -0 it may give either.",
    kernel=lambda np, x, y: np.maximum(x, y),
    gradient=lambda x, y, z, dz: share_out(x >= y, dz),
    fold=lambda x, y: x if x != x or scalar("scalar_ge")(x, y) else y,
    rounds=False,
)
Maximum.lowering(lambda x, y: reversed_order(Minimum(reversed_order(x), reversed_order(y))), exact=True)
Maximum.lowering(lambda x, y: _unless_beaten(x < y, x, y), exact=True)

Minimum: BuiltIn = binary(
    "Minimum",
    REALS,
    meaning="The smaller of x and y, and NaN where either is NaN. Of 0 and -0 it may give either.",
    kernel=lambda np, x, y: np.minimum(x, y),
    gradient=lambda x, y, z, dz: share_out(x <= y, dz),
    fold=lambda x, y: x if x != x or scalar("scalar_le")(x, y) else y,
    rounds=False,
)
Minimum.lowering(lambda x, y: reversed_order(Maximum(reversed_order(x), reversed_order(y))), exact=True)
Minimum.lowering(lambda x, y: _unless_beaten(y < x, x, y), exact=True)
