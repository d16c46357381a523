from expanders.ops import Tensor, expander, sqrt, with_derivative
from expanders.ops.arithmetic.hyperbolic import inverse_hyperbolic


@expander("AcoshExt")
def expand_acoshext(x: Tensor) -> Tensor:
    """ln(x + sqrt(x^2 - 1))."""
    # Two roots: x^2 - 1 would cancel near 1, and would hide that x < -1 is outside the domain.
    root = sqrt(x - 1) * sqrt(x + 1)
    return with_derivative(x, inverse_hyperbolic(x, x - 1 + root), lambda x, y, dy: dy / root)
