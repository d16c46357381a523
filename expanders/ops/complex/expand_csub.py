from expanders.ops import ComplexOrFloat, Tensor, expander
from expanders.ops.complex.parts import expect_complex, imag, is_complex, join, real


@expander("CSub", returns="z")
def expand_csub(x: ComplexOrFloat, y: ComplexOrFloat) -> Tensor:
    """x - y; either may be real."""
    expect_complex(x, y)
    if not is_complex(y):
        return join(real(x) - y, imag(x))
    return join(real(x) - real(y), imag(x) - imag(y) if is_complex(x) else -imag(y))
