from expanders.ops import Complex, Tensor, expander, sqrt
from expanders.ops.complex.parts import imag, real


@expander("CAbs")
def expand_cabs(x: Complex) -> Tensor:
    """The modulus."""
    return sqrt(real(x) ** 2 + imag(x) ** 2)
