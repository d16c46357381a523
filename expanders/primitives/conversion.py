"""From one dtype to another, and between complex numbers and their parts."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from expanders.ir import dtypes, shapes
from expanders.ir.conversions import dtype_name
from expanders.ir.dtypes import COMPLEXES, PART
from expanders.ir.signature import Signature, keyword
from expanders.ir.sizes import Size
from expanders.ir.tensor import Tensor, full
from expanders.primitives.declaring import BuiltIn, binary, scalar, unary

Cast = BuiltIn(
    "Cast",
    (Signature("x"), keyword("dst_type", dtype_name)),
    meaning=(
        "x in `dst_type`. A result that is a float is rounded to nearest, ties to even, and overflows to "
        "infinity. A float becomes an integer by dropping its fraction, and is undefined there if out of "
        "range or NaN. An integer wraps around into a narrower one. To bool it is x != 0, so NaN is true; a "
        "bool gives 0 or 1."
    ),
    infer=lambda x, dst_type: (x.shape, dst_type, x.format),
    kernel=lambda np, x, dst_type: import_module("expanders.ir.arrays").rounded(x, dst_type),
    gradient=lambda x, y, dy, dst_type: dy,
    elementwise=True,
)
for _dtype in dtypes.in_order(dtypes.ALL):
    Cast.example((3, 5), dst_type=_dtype)


def _fits_the_integer(np: Any, x: Any, dst_type: str) -> tuple[Any]:
    if dst_type not in dtypes.INTEGERS:
        return (x,)
    lowest, highest = dtypes.FINITE_RANGE[dst_type]
    return (np.where((x * 1.0 >= float(lowest)) & (x * 1.0 < float(highest + 1)), x, np.zeros_like(x)),)


Cast.domain = _fits_the_integer


@Cast.simplification
def needless_cast(x: Tensor, dst_type: str) -> Tensor | None:
    if x.primitive is Cast and dtypes.is_lossless(x.operands[0].dtype, x.dtype):
        return x.operands[0].astype(dst_type)
    if x.dtype == dst_type:
        return x
    if x.value is None or type(x.value) is Size or not shapes.is_static(x.shape):
        return None
    if dst_type in dtypes.INTEGERS and dtypes.holds("float64", x.value):
        value = scalar("scalar_trunc")(x.value)
    else:
        value = x.value
    return full(x.shape, value, dst_type) if dtypes.holds(dst_type, value) else None


@Cast.simplification
def by_parts(x: Tensor, dst_type: str) -> Tensor | None:
    """Complex numbers are cast part by part, where the casts meet the steps that make and use the parts."""
    if dst_type in COMPLEXES:
        part = PART[dst_type]
        if x.dtype in COMPLEXES:
            return Complex(CReal(x).astype(part), CImag(x).astype(part))
        return Complex(x.astype(part), x.full_like(0, part))
    if x.dtype not in COMPLEXES:
        return None
    return (CReal(x) != 0) | (CImag(x) != 0) if dst_type == "bool" else CReal(x).astype(dst_type)


def _joined(np: Any, x: Any, y: Any) -> Any:
    # x + 1j y would turn an infinite y into a NaN real part.
    z = np.empty(np.broadcast_shapes(np.shape(x), np.shape(y)), np.result_type(x, np.complex64))
    z.real, z.imag = x, y
    return z


Complex = binary(
    "Complex",
    frozenset(PART.values()),
    meaning=(
        "The complex number with real part x and imaginary part y. Both have the result's shape in a graph "
        "that we write."
    ),
    results={part: whole for whole, part in PART.items()},
    kernel=_joined,
    gradient=lambda x, y, z, dz: (CReal(dz), CImag(dz)),
)

CReal: BuiltIn = unary(
    "CReal",
    COMPLEXES,
    meaning="The real part of x.",
    results=PART,
    kernel=lambda np, z: np.real(z),
    gradient=lambda z, x, dx: Complex(dx, dx.full_like(0)),
    rounds=False,
)
CReal.simplification(lambda z: z.operands[0].broadcast_to(z.shape) if z.primitive is Complex else None)

CImag: BuiltIn = unary(
    "CImag",
    COMPLEXES,
    meaning="The imaginary part of x.",
    results=PART,
    kernel=lambda np, z: np.imag(z),
    gradient=lambda z, y, dy: Complex(dy.full_like(0), dy),
    rounds=False,
)
CImag.simplification(lambda z: z.operands[1].broadcast_to(z.shape) if z.primitive is Complex else None)
