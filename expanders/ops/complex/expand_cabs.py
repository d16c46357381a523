from expanders.ops import Complex, Tensor, expander, sqrt
from expanders.ops.complex.parts import imag, real, rescaled


@expander("CAbs")
def expand_cabs(x: Complex) -> Tensor:
    """The modulus."""
    a, b, root = rescaled(real(x), imag(x))
    return sqrt(a * a + b * b) / (root * root)
