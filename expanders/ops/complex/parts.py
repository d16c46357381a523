"""Complex arithmetic on real and imaginary parts. A real operand has no imaginary part to compute with."""

import math

from expanders.ir import dtypes
from expanders.ops import InvalidRequest, Tensor, full, maximum, primitives, where
from expanders.ops.stable import clamp, largest


def is_complex(z: Tensor) -> bool:
    return z.dtype in dtypes.COMPLEXES


def real(z: Tensor) -> Tensor:
    return primitives.CReal(z).floating() if is_complex(z) else z


def imag(z: Tensor) -> Tensor:
    return primitives.CImag(z).floating()


def join(re: Tensor, im: Tensor) -> Tensor:
    part = dtypes.PART[dtypes.complex_of(re.dtype)]
    return primitives.Complex(re.astype(part), im.astype(part))


def expect_complex(x: Tensor, y: Tensor) -> None:
    if not (is_complex(x) or is_complex(y)):
        raise InvalidRequest(
            f"x or y must be of complex type, got {x.source.dtype} and {y.source.dtype}", (y, "data_type")
        )


def rescaled(re: Tensor, im: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The parts times root^2, and root: a power of 2 that keeps products of two parts in range."""
    size, bound = maximum(abs(re), abs(im)), _bound(re)
    root = where(size > bound, 1 / bound, where(size < 1 / bound, bound, full((), 1, re.dtype)))
    return re * (root * root), im * (root * root), root


def _bound(part: Tensor) -> float:
    """2^48 in float32."""
    return 2.0 ** (3 * math.frexp(largest(part))[1] // 8)


def divide(x: Tensor, y: Tensor) -> Tensor:
    expect_complex(x, y)
    if not is_complex(y):
        return join(real(x) / y, imag(x) / y)
    c, d, y_root = rescaled(real(y), imag(y))
    norm = c * c + d * d
    # This moves only an infinite part, so that the quotient is 0.
    c, d = (clamp(part, -_bound(part), _bound(part)) for part in (c, d))
    a, b, x_root = rescaled(real(x), imag(x) if is_complex(x) else x)
    re, im = (a * c + b * d, b * c - a * d) if is_complex(x) else (a * c, -(a * d))
    ratio = y_root / x_root
    return join(re / norm * ratio * ratio, im / norm * ratio * ratio)
