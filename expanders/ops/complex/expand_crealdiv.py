from expanders.ops import ComplexOrFloat, Tensor, expander
from expanders.ops.complex.parts import divide


@expander("CRealDiv", returns="z")
def expand_crealdiv(x: ComplexOrFloat, y: ComplexOrFloat) -> Tensor:
    """x / y; either may be real."""
    return divide(x, y)
