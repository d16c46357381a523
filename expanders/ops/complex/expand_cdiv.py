from expanders.ops import ComplexOrFloat, Tensor, expander
from expanders.ops.complex.parts import divide


@expander("CDiv", returns="z")
def expand_cdiv(x: ComplexOrFloat, y: ComplexOrFloat) -> Tensor:
    """x / y; either may be real."""
    return divide(x, y)
