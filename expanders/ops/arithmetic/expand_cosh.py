from expanders.ops import Tensor, expander
from expanders.ops.arithmetic.hyperbolic import cosh


@expander("Cosh")
def expand_cosh(x: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return cosh(x)
