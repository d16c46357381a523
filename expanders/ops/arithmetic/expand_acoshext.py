from expanders.ops import Tensor, expander, minimum, sqrt, with_derivative
from expanders.ops.arithmetic.hyperbolic import inverse_hyperbolic
from expanders.ops.stable import is_half


@expander("AcoshExt")
def expand_acoshext(x: Tensor) -> Tensor:
    """ln(x + sqrt(x^2 - 1))."""
    # Two roots: x^2 - 1 would cancel near 1, and would hide that x < -1 is outside the domain.
    root = sqrt(x - 1) * sqrt(x + 1)
    y = inverse_hyperbolic(x, x - 1 + root)
    # In float16 the product of the rounded roots may overflow.
    return with_derivative(x, y, lambda x, y, dy: dy / (minimum(x, root) if is_half(x) else root))
