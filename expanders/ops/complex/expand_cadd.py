from expanders.ops import ComplexOrFloat, Tensor, expander
from expanders.ops.complex.parts import expect_complex, imag, is_complex, join, real


@expander("CAdd", returns="z")
def expand_cadd(x: ComplexOrFloat, y: ComplexOrFloat) -> Tensor:
    """x + y; either may be real."""
    expect_complex(x, y)
    if is_complex(x) and is_complex(y):
        return join(real(x) + real(y), imag(x) + imag(y))
    return join(real(x) + real(y), imag(x if is_complex(x) else y))
