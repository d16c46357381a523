from expanders.ops import Tensor, expander
from expanders.ops.arithmetic.hyperbolic import sinh


@expander("Sinh")
def expand_sinh(x: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return sinh(x)
