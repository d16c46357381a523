from expanders.ops import Complex, Tensor, expander, sqrt, where
from expanders.ops.complex.parts import imag, real, rescaled
from expanders.ops.stable import largest


@expander("CAbs")
def expand_cabs(x: Complex) -> Tensor:
    """The modulus. It is infinite if either part is, even where the other is NaN."""
    a, b, root = rescaled(real(x), imag(x))
    modulus = sqrt(a * a + b * b) / (root * root)
    for part in (abs(real(x)), abs(imag(x))):
        modulus = where(part > largest(part), part, modulus)
    return modulus
