"""Complex arithmetic on real and imaginary parts. A real operand has no imaginary part to compute with."""

from expanders.ir import dtypes
from expanders.ops import InvalidRequest, Tensor, primitives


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


def divide(x: Tensor, y: Tensor) -> Tensor:
    expect_complex(x, y)
    a, c = real(x), real(y)
    if not is_complex(y):
        return join(a / c, imag(x) / c)
    d = imag(y)
    norm = c * c + d * d
    c, d = c / norm, d / norm
    if not is_complex(x):
        return join(a * c, -(a * d))
    return join(a * c + imag(x) * d, imag(x) * c - a * d)
